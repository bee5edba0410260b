text: llama4_text
