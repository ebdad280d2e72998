"""Saving, loading and running a language model of 4.2 GiB with `transformers`."""

import os
import shutil
import tempfile
import zlib

import torch
from transformers import LlamaConfig, LlamaForCausalLM, logging
from workload import serve, time_once

TOKENS = 8


class Model:
    """Its weights are random, and its file lies in the page cache."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        sizes = {"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 10}
        torch.manual_seed(0)
        torch.set_default_dtype(torch.bfloat16)
        with torch.device("cuda"):
            self.model = LlamaForCausalLM(LlamaConfig(**sizes)).eval()
        self.tokens = torch.arange(3, 12, device="cuda")[None]

    def save(self) -> float:
        shutil.rmtree(self.folder)
        return time_once(lambda: self.model.save_pretrained(self.folder))

    def load(self) -> float:
        def from_file() -> None:
            self.model = LlamaForCausalLM.from_pretrained(self.folder, device_map="cuda")
            torch.cuda.synchronize()

        del self.model
        torch.cuda.empty_cache()
        return time_once(from_file)

    def token(self) -> float:
        prompt = self.tokens[:, :9]
        lengths = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}

        def generate() -> None:
            mask = torch.ones_like(prompt)
            self.tokens = self.model.generate(
                prompt, attention_mask=mask, pad_token_id=0, **lengths
            )
            torch.cuda.synchronize()

        return time_once(generate) / TOKENS

    def checksum(self) -> float:
        return zlib.crc32(self.tokens.cpu().numpy().tobytes())


def main() -> None:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    with tempfile.TemporaryDirectory(dir=os.environ.get("MODEL_FOLDER")) as folder:
        model = Model(folder)
        serve(
            {
                "save_model": model.save,
                "load_model": model.load,
                "token": model.token,
                "checksum": model.checksum,
            }
        )


if __name__ == "__main__":
    main()
