apiVersion: v2
name: vramkeeper
description: GPU memory pools, quotas and metrics for unmodified pods
type: application
version: 0.1.0
appVersion: 0.1.0
