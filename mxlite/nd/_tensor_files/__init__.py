"""The files that today's models come in: safetensors and GGUF. Each is a header that places named tensors."""
