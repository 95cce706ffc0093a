"""A pretrained encoder small enough for tests, with random weights, laid out as sentence-transformers saves one."""

import json
import string

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

WORDS = "i you we love hate it is a the what day good bad so very this that happy sad not no yes here there now"


def write_tiny_encoder(folder, pooling="mean", model_type="bert", **config):
    letters = string.ascii_lowercase
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters), *".,!?'"]
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys([*pieces, *WORDS.split()]))}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    special = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)

    sizes = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 64}
    sizes |= {"vocab_size": len(vocabulary), "max_position_embeddings": 130, "pad_token_id": 0}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        settings = transformers.AutoConfig.for_model(model_type, **sizes | {"initializer_range": 0.2} | config)
        transformers.AutoModel.from_config(settings).save_pretrained(folder)

    modules = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")]
    listed = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (path, kind) in enumerate(modules)
    ]
    (folder / "1_Pooling").mkdir()
    for name, values in {
        "modules.json": listed,
        "sentence_bert_config.json": {"max_seq_length": 128},
        "1_Pooling/config.json": {"embedding_dimension": 32, "pooling_mode": pooling},
    }.items():
        (folder / name).write_text(json.dumps(values))
    return folder
