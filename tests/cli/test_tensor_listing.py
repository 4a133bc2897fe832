"""`mxlite inspect` of safetensors and GGUF files."""

from tests.nd.test_tensor_files import entry, file_of, write_gguf, write_shards


def lines_of(outcome):
    return [" ".join(line.split()) for line in outcome.out.splitlines()]


def test_shards_are_listed_together(cli, tmp_path):
    write_shards(tmp_path)
    assert (outcome := cli("inspect", tmp_path)).status == 0
    assert {"q4 q4 2x40", "ids I64 4", "BF16 80 values in 160 bytes", "Problems found: none."} <= {*lines_of(outcome)}
    assert "has no graph" in cli("inspect", tmp_path, "1x3").err


def test_gguf_is_listed_with_the_types_that_would_not_load(cli, tmp_path):
    write_gguf(tmp_path / "weights", ["Q8_0", "Q5_1"])
    assert (outcome := cli("inspect weights")).status == 1
    expected = {"words a list of 3", "rate 0.5", r"note two\nlines \x1b[31m", "q5_1 Q5_1 2x32", "Q5_1 64 values"}
    assert expected | {"unsupported the type 'Q5_1', of 'q5_1'"} <= {*lines_of(outcome)}


def test_names_and_metadata_stay_text(cli, tmp_path):
    header = {"\x1b[2J\n{w}%s": entry(), "__metadata__": {"\r": "\x07\ud800" + "x" * 999}}
    (tmp_path / "a.safetensors").write_bytes(file_of(header, bytes(4)))
    lines = lines_of(cli("inspect a.safetensors"))
    assert {r"\x1b[2J\n{w}%s F32 1", r"\r \x07\ud800" + "x" * 98 + "..."} <= {*lines}


def test_a_bad_file_is_named(cli, tmp_path):
    (tmp_path / "a.gguf").write_text("<html>Not found</html>")
    assert "a.gguf: not a safetensors or GGUF file: it is an HTML" in cli("inspect a.gguf").err
    assert "cannot read b.gguf: No such file" in cli("inspect b.gguf").err
