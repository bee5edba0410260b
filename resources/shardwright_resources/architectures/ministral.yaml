like: mistral
