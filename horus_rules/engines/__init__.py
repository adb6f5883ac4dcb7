"""All that differs between vLLM and SGLang."""
