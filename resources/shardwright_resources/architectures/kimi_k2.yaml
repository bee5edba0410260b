like: deepseek_v3
