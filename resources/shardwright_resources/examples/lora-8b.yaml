# A LoRA fine-tune of Llama 3.1 8B on two RTX 4090s.
format: 1
model: llama-3.1-8b
cluster: {device: rtx-4090, devices_per_node: 2}
training:
  framework: transformers
  seq: 2048
  global_batch: 32
  lora: {rank: 16, targets: all, base: bf16}
