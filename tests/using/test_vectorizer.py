import copy

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import subtone
from tests.tiny_models import LINES


def test_it_works_in_a_cross_validated_pipeline(snapshot):
    pipeline = make_pipeline(subtone.Vectorizer(snapshot), LogisticRegression(C=100))
    texts, labels = ["i love you !", "we hate that !"] * 4, ["kind", "unkind"] * 4
    assert list(cross_val_score(pipeline, texts, labels, cv=2)) == [1, 1]
    assert list(copy.deepcopy(pipeline.fit(texts, labels)).predict(texts)) == labels


@pytest.mark.parametrize(
    ("output", "method"), [("embedding", "encode"), ("latents", "latents"), ("codes", "codes"), ("affect", "affect")]
)
def test_it_gives_the_models_features_for_one_column_of_a_table(model, output, method):
    table = np.array([[index, text] for index, text in enumerate(LINES)], dtype=object)
    columns = make_column_transformer((subtone.Vectorizer(model, output), [1]))
    features = columns.fit_transform(table)
    np.testing.assert_allclose(features, getattr(model, method)(LINES), atol=1e-6)
    assert len(columns.get_feature_names_out()) == features.shape[1]
    with pytest.raises(subtone.InputError, match="2 columns"):
        subtone.Vectorizer(model, output).fit_transform(table)
