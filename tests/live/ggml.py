"""Whisper's weights from the hub's format into whisper.cpp's, so that its server needs no other download."""

import json
import struct

# Applied in order.
_NAMES = {
    "model.": "",
    "layers": "blocks",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
}
_SIZES = (
    *("vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"),
    *("max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers", "num_mel_bins"),
)


def _bytes_by_letter():
    """The vocabulary spells each byte as a printable letter."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    return {chr(byte): byte for byte in printable} | {chr(256 + index): byte for index, byte in enumerate(others)}


def convert(folder):
    from safetensors.numpy import load_file
    from transformers import WhisperFeatureExtractor

    config, vocabulary = (json.loads((folder / name).read_bytes()) for name in ("config.json", "vocab.json"))
    filters, letters = WhisperFeatureExtractor.from_pretrained(folder).mel_filters.T, _bytes_by_letter()
    yield struct.pack("<14i", 0x67676D6C, *map(config.get, _SIZES), 1, *filters.shape)
    yield filters.astype("<f4").tobytes() + struct.pack("<i", len(vocabulary))
    for token in sorted(vocabulary, key=vocabulary.get):
        yield struct.pack("<i", len(token)) + bytes(map(letters.get, token))
    for name, tensor in load_file(folder / "model.safetensors").items():
        for old, new in _NAMES.items():
            name = name.replace(old, new)
        halved = tensor.ndim > 1 and "positional" not in name
        tensor = tensor[:, None] if "conv" in name and tensor.ndim == 1 else tensor
        yield struct.pack(f"<{3 + tensor.ndim}i", tensor.ndim, len(name), halved, *tensor.shape[::-1])
        yield name.encode() + tensor.astype("<f2" if halved else "<f4").tobytes()
