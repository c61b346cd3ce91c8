"""`cushim export --format folded`."""

from cushim.cli import main
from support.stacked import folded, training
from support.synthetic import training_run


def export(folder, *options):
    output = folder / "out.folded"
    return main(["export", str(folder), "--format", "folded", "-o", str(output), *options]), output


def test_folded_stacks_are_exported_and_can_be_filtered(tmp_path):
    training(steps=2).save(tmp_path)
    status, output = export(tmp_path)
    assert (status, output.read_text().splitlines()) == (0, folded(tmp_path))
    export(tmp_path, "--kernel", "relu")
    assert [line.rsplit(";", 1)[1] for line in output.read_text().splitlines()] == ["relu 200"]


def test_a_recording_without_stacks_names_the_option_and_leaves_no_file(tmp_path, capsys):
    training_run().save(tmp_path)
    status, output = export(tmp_path)
    assert (status, output.exists()) == (1, False)
    assert "--measure gpu,python" in capsys.readouterr().err
