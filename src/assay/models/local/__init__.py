"""The built-in engine: llama.cpp in a child process, which also fetches and converts the weights."""
