text: gemma3_text
