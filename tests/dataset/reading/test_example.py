import re
import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[3] / "docs/examples/train_classifier.py"


def test_the_keras_example_learns_from_real_clips(corpora, tmp_path, capsys):
    runpy.run_path(str(EXAMPLE))["main"](corpora / "speech_commands", tmp_path, epochs=20)
    summary = r"Accuracy on \d+ held-out clips: ([\d.]+)% \(chance: 8\.3%\)"
    assert float(re.search(summary, capsys.readouterr().out)[1]) > 2 * 8.3
