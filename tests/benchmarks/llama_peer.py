"""llama.cpp as a peer: writes a Llama model as GGUF, and runs that through the C interface in `llama_cpp`."""

import ctypes
import sys

import numpy as np


def write_gguf(path, config, weights, kind):
    """Store every matrix, the embedding too, as the type named `kind`. `weights` yields names and float32 values."""
    import gguf

    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    depth = config["hidden_size"] // heads
    writer = gguf.GGUFWriter(partial := path.with_suffix(".partial"), "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names, kind = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers), gguf.GGMLQuantizationType[kind]
    for name, values in weights:
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, not a head's halves.
            values = values[np.arange(len(values)).reshape(-1, 2, depth // 2).swapaxes(1, 2).ravel()]
        stored = kind if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(path)


class Peer:
    """A function from tokens and their position to the next token's scores. What lay further on is forgotten."""

    def __init__(self, path, capacity, threads, uses_flash):
        from llama_cpp import llama_cpp as api

        self.api = api
        api.llama_backend_init()
        model = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
        settings = api.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = capacity, threads, threads
        settings.flash_attn_type = int(uses_flash)
        self.context = model and api.llama_init_from_model(model, settings)
        if not self.context:
            sys.exit(f"llama.cpp cannot load {path}; --verbose shows why")
        self.words, self.end = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model)), 0

    def __call__(self, tokens, start):
        api = self.api
        if start < self.end:
            api.llama_memory_seq_rm(api.llama_get_memory(self.context), 0, start, -1)
        self.end = start + len(tokens)
        ids = (ctypes.c_int32 * len(tokens))(*tokens)
        if status := api.llama_decode(self.context, api.llama_batch_get_one(ids, len(ids))):
            sys.exit(f"llama_decode returned {status}")
        return np.ctypeslib.as_array(api.llama_get_logits_ith(self.context, -1), (self.words,))
