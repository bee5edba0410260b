like: llama
