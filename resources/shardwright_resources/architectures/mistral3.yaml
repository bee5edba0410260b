text: mistral
