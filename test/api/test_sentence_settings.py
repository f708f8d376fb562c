"""A model describes the prompts and defaults of its sentence-transformers directory."""

from harness.directories import (
    save_sentence_model,
    save_small_model,
    sentence_transformer,
    update_json,
)


def test_a_compiled_and_a_bound_directory_are_described(package, tmp_path):
    encoder = save_small_model(tmp_path / "encoder", "feature-extraction")
    directory = save_sentence_model(sentence_transformer(encoder), tmp_path / "model")
    plain = package.compile(directory)
    assert plain.info["truncate_dim"] is None

    settings = {
        "prompts": {"query": "who: ", "passage": "it: "},
        "default_prompt_name": "passage",
        "similarity_fn_name": "dot",
        "truncate_dim": 8,
    }
    lengths = {"query_length": 30, "document_length": 20}
    update_json(directory / "config_sentence_transformers.json", **settings)
    update_json(directory / "sentence_bert_config.json", **lengths)
    expected = settings | lengths | {"normalizes": False}
    for model in package.compile(directory), package.load(plain.path, model_name_or_path=directory):
        assert {key: model.info[key] for key in expected} == expected
