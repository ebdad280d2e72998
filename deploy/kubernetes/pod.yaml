# A pod whose containers share 8 GiB of each GPU. The Helm chart's admission policy does the rest.
apiVersion: v1
kind: Pod
metadata:
  name: trainer
  annotations:
    vramkeeper/quota: 8GiB
spec:
  restartPolicy: Never
  containers:
    - name: trainer
      image: pytorch/pytorch
      command: [python, -c, "import torch; print(torch.cuda.mem_get_info())"]
      resources:
        limits:
          nvidia.com/gpu: 1
