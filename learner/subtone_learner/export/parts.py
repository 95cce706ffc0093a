"""What every format takes from an `adapt` model."""

from tokenizers import Tokenizer, normalizers

from subtone_learner.model import Model
from subtone_learner.networks.pretrained import PretrainedEncoder


def encoder_of(model: Model) -> PretrainedEncoder:
    assert isinstance(model.networks.encoder, PretrainedEncoder)
    return model.networks.encoder


def max_length(model: Model) -> int:
    """In tokens, special ones included."""
    vocabulary = model.manifest.blueprint.vocabulary
    return vocabulary.max_text_tokens + len(vocabulary.opening) + len(vocabulary.closing)


def padding_id(model: Model) -> int:
    return int(encoder_of(model).transformer.config.pad_token_id or 0)


def standalone_tokenizer(model: Model) -> Tokenizer:
    """One that strips, cuts and pads texts by itself, as Model.encode does around the snapshot's."""
    tokenizer = Tokenizer.from_str(model.codec.json)
    own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
    tokenizer.normalizer = normalizers.Sequence([normalizers.Strip(), *own])
    tokenizer.enable_truncation(max_length(model))
    tokenizer.enable_padding(pad_id=padding_id(model), pad_token=tokenizer.id_to_token(padding_id(model)))
    return tokenizer
