text: qwen3_5_moe_text
