text: qwen3_5_text
