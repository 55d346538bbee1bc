"""Scores in a script's output. The library samples follow their real piped output, shortened."""

import math
import random
import tracemalloc
from itertools import pairwise

import pytest

from hpsearch.problems.user_code.score_parsing import MAX_SEGMENT_LENGTH, ScoreParser


def parse_scores(text, metric="loss", boundaries=()):
    parser = ScoreParser(metric)
    chunks = [text[start:end] for start, end in pairwise([0, *boundaries, len(text)])]
    scores = [score for chunk in chunks for score in parser.feed(chunk)]
    return scores + parser.finish(), parser.error


def format_tqdm(description, count, postfix=""):
    return f"\r{description}: {count * 50:3}%|█████     | {count}/2 [00:00<00:00, 9.5it/s{postfix}]"


def format_keras(redraw_count):
    bar = "\b\b\r\x1b[1m{:2}/16\x1b[0m \x1b[32m━━━━\x1b[0m \x1b[1m0s\x1b[0m 5ms/step - loss: {}"
    return "".join(
        f"Epoch {epoch}/3\n"
        + "".join(bar.format(batch + 1, 9.0 + batch) for batch in range(redraw_count))
        + f"\nEpoch {epoch}: val_loss improved from None to 0.7, saving model to m.keras\n\n"
        + bar.format(16, f"{epoch}.5000 - val_loss: 0.{epoch}000\n")
        for epoch in (1, 2, 3)
    )


def format_lightning(redraw_count, printed=""):
    text, postfix = "", ""
    for epoch, value in enumerate(["3.530", "3.530", "0.693"]):
        text += format_tqdm(f"Epoch {epoch}", 0, postfix)
        text += format_tqdm(f"Epoch {epoch}", 1, postfix) * redraw_count
        text += ("\n" + format_tqdm("Validation DataLoader 0", 1) + "\x1b[A") * redraw_count
        text += printed.format(epoch + 1, value) + "\n\r      \x1b[A"
        postfix = f", v_num=0, val_loss={value}"
        text += format_tqdm(f"Epoch {epoch}", 2, postfix)
        text += "Metric val_loss improved by 2.018 >= min_delta = 0.0. New best score: 1.510\n"
        text += f"Epoch {epoch}, global step 2: 'val_loss' reached 3.5 (best 3.5), saving model "
        text += "to '/runs/val_loss=3.50.ckpt' as top 1\n"
    return text + format_tqdm("Epoch 2", 2, postfix) + "\n"


def format_nested_bars(redraw_count):
    inner = "\n" + format_tqdm("batches", 2, ", loss=9") + "\x1b[A"
    return (inner * redraw_count + "\n\r   \x1b[A" + format_tqdm("train", 2, ", loss=1") + "\n") * 2


LIGHTGBM = """[1]\ttraining's l2: 0.069\tvalid_1's l2: 0.073
Training until validation scores don't improve for 1 rounds
[2]\ttraining's l2: 0.061\tvalid_1's l2: 0.076
Early stopping, best iteration is:
[1]\ttraining's l2: 0.069\tvalid_1's l2: 0.073
"""
TRAINER = "".join(
    f"\r 33%|███▎      | 2/6 [00:00<00:00, 70.26it/s]\n\r   \r\x1b[A{{'eval_loss': '{value}', "
    "'eval_runtime': '0.005', 'epoch': '1'}\n"
    for value in ("0.6912", "6.889e-05")
)
RICH_BAR = "Epoch 2/2  ━━━━━━━━━ 2/2 0:00:00 • 0:00:00 494.97it/s v_num: 1.000 "
LIBRARY_SAMPLES = {
    "keras": (format_keras(2), "val_loss", [0.1, 0.2, 0.3]),
    "keras-verbose-2": (
        "Epoch 1/2\n\nEpoch 1: val_loss did not improve from 0.1\n"
        "16/16 - 0s - 2ms/step - loss: 1.0882 - val_loss: 0.1825\nEpoch 1: early stopping\n",
        "val_loss",
        [0.1825],
    ),
    "lightning": (format_lightning(2), "val_loss", [3.53, 3.53, 0.693]),
    "lightning-print": (
        format_lightning(2, "\nEpoch {}: val_loss={}1"),
        "val_loss",
        [3.5301, 3.5301, 0.6931],
    ),
    "lightning-label": (format_lightning(2, "\nEpoch {} done"), "val_loss", [3.53, 3.53, 0.693]),
    "rich": (f"{RICH_BAR}\n        val_loss: 0.258   \n        acc: 0.5\n", "val_loss", [0.258]),
    "rich-wrapped": (f"{RICH_BAR}val_loss: \n        0.258 acc: 0.5\n", "val_loss", [0.258]),
    "rich-table": ("│   val_acc  │  0.5  │\n│  val_loss  │  0.69323  │\n", "val_loss", [0.69323]),
    "plain-table": ("     val_acc       0.5\n    val_loss      0.3735\n", "val_loss", [0.3735]),
    "trainer": (TRAINER + "  eval_loss      =     0.5\n", "eval_loss", [0.6912, 6.889e-05, 0.5]),
    "xgboost": (
        "[0]\ttrain-rmse:0.23\teval-rmse:0.27\n[1]\teval-rmse:0.2",
        "eval-rmse",
        [0.27, 0.2],
    ),
    "xgboost-cv": ("[0]\ttrain-rmse:0.23+0.004\ttest-rmse:0.28+0.006\n", "test-rmse", [0.28]),
    "lightgbm": (LIGHTGBM, "valid_1's l2", [0.073, 0.076, 0.073]),
    "lightgbm-cv": ("[1]\tvalid's l2: 0.0787 + 0.0104\n", "l2", [0.0787]),
}
READABLE = [
    ("loss=0.31", [0.31]),
    ("epoch 3, loss: -1e-3, acc: 0.9", [-0.001]),
    ('{"val_loss": 9, "loss": 2}', [2]),
    ('{"loss":2,"epoch":3}', [2]),
    ("{'loss': np.float64(0.5)} loss = .25.", [0.5, 0.25]),
    ("\x1b[1mloss\x1b[0m: inf", [math.inf]),
    ("\r10% loss=3\r90% loss=2\r100%\r\n", [2]),
    ("loss=1\r\nloss=2\r\n", [1, 2]),
    ("loss=1,234.5", [1234.5]),
    ("loss=1,234,567", [1234567]),
    ("loss=[9.0]", [9]),
    ("loss: tensor([0.5], device='cuda:0')", [0.5]),
    ("loss: tensor(2., grad_fn=<MeanBackward0>)", [2]),
    ("loss: <tf.Tensor: shape=(), dtype=float32, numpy=0.5>", [0.5]),
    ("loss = 1.5D-03", [0.0015]),
    ("loss: 91.5%", [91.5]),
    ("loss: 0.5 (0.45) 12.5 it/s", [0.5]),
    ("loss: 0.5 ± 0.1", [0.5]),
    ("loss: 0.50 -> 0.31", [0.31]),
    ("loss: inf → 0.31", [0.31]),
    ("loss: None -> 0.31", [0.31]),
    ("loss=0.31 | best loss=0.11", [0.31]),
    ("best loss=0.11, previous loss=0.4, loss=0.31", [0.31]),
    ("took 3 min loss=0.31", [0.31]),
    ("loss=3\nbest loss=3\nloss=4\nbest loss=3\nloss=2\nbest loss=2\n", [3, 4, 2]),
    ("loss=1\nloss=2\nBest loss: 1\n", [1, 2, 1]),
    ("epoch 1 loss=2 acc=1 epoch 2 loss=1 acc=1", [2, 1]),
    ("loss=0.3, final loss=0.3", [0.3]),
    ("loss=None\nloss=0.3", [0.3]),
    ("loss=mse lr=1\nloss=0.3\nloss=mse lr=1", [0.3]),
    (format_tqdm("train", 1, ", loss=9") + "loss=0.3\n", [0.3]),
    (format_tqdm("a", 1, ", loss=9") + "\r \rloss=0.3\n" + format_tqdm("a", 2, ", loss=9"), [0.3]),
]


@pytest.mark.parametrize(("text", "expected"), READABLE)
def test_unambiguous_values_are_read(text, expected):
    assert parse_scores(text) == (expected, None)


@pytest.mark.parametrize("name", LIBRARY_SAMPLES)
def test_library_output_is_read(name):
    text, metric, expected = LIBRARY_SAMPLES[name]
    assert parse_scores(text, metric) == (expected, None)


def test_nan_is_a_score():
    scores, error = parse_scores("loss=1\nloss: tensor(nan)\n")
    assert (repr(scores), error) == ("[1.0, nan]", None)


@pytest.mark.parametrize(
    "line",
    [
        "val_loss=1 train/loss=2 --loss=3 loss_weight=4",
        "Namespace(metric='loss', loss='mse')",
        "Monitoring loss: lower is better",
        "Saved a plot of loss:",
        "  loss = F.mse_loss(output, target)",
        "  loss = total / count",
        '  print(f"loss={loss}")',
        "saved loss=0.25.ckpt and loss=0.25-epoch=3.ckpt",
        "| epoch | loss |",
        "| loss | accuracy |",
    ],
)
def test_other_occurrences_of_the_metric_are_ignored(line):
    assert parse_scores(f"{line}\nloss=0.3\n{line}\n") == ([0.3], None)


@pytest.mark.parametrize(
    "value",
    [
        *("None", "null", "NA", "N/A", "<NA>", "'None'", "oops", "?", "-", "[]"),
        *("0,31", "1,234", "1.234,5", "1.2k", "1/3", "1.2.3", "0.2…"),
        "",
        "not available",
        "[0.5, 0.3]",
        "tensor([0.5 0.3])",
        "0.5 / 0.3",
        "0.5 -> None",
        "None | best loss=0.1",
    ],
)
def test_unreadable_last_value_is_an_error(value):
    line = f"epoch 2 loss={value}".strip()
    expected = f'the last loss is not a single number, in the line "{line}"'
    assert parse_scores(f"epoch 1 loss=0.5\n{line}\ndone\n") == ([0.5], expected)


@pytest.mark.parametrize(
    "line",
    [
        "train loss: 0.5, val loss: 0.3",
        "loss=0.5 val loss=0.3",
        "loss=0.5 | loss=0.3",
        '{"train": {"loss": 0.5}, "val": {"loss": 0.3}}',
        "[1] training's loss: 0.5 valid_1's loss: 0.3",
        "[1] valid_0's loss: 0.5 valid_1's loss: 0.3",
        "fold 1 loss: 0.5 | mean loss: 0.3",
    ],
)
def test_ambiguous_line_is_an_error(line):
    scores, error = parse_scores(f"{line}\nloss=0.1\n")
    assert scores == [0.1]
    assert f'ambiguous in the line "{line}"' in error


@pytest.mark.parametrize("redraw_count", [0, 1, 7])
def test_steps_do_not_depend_on_the_redraw_count(redraw_count):
    assert parse_scores(format_keras(redraw_count)) == ([1.5, 2.5, 3.5], None)
    assert parse_scores(format_lightning(redraw_count), "val_loss") == ([3.53, 3.53, 0.693], None)
    assert parse_scores(format_nested_bars(redraw_count)) == ([1, 1], None)


def test_step_is_returned_when_its_line_or_epoch_ends():
    assert ScoreParser("loss").feed("loss=0.5\nloss=0.") == [0.5]
    assert ScoreParser("loss").feed(format_keras(1).partition("Epoch 2/3")[0] + "Epoch 2/3\n") == [
        1.5
    ]
    assert ScoreParser("val_loss").feed(format_lightning(1).partition("Epoch 1, ")[0]) == [3.53]


def test_result_does_not_depend_on_chunk_boundaries():
    generator = random.Random(0)
    samples = [(text, metric) for text, metric, _ in LIBRARY_SAMPLES.values()]
    samples += [(text, "loss") for text, _ in READABLE]
    for _ in range(300):
        texts, metrics = zip(*generator.sample(samples, 3), strict=True)
        text, metric = generator.choice(["\n", "\r", "\r\n", " "]).join(texts), metrics[0]
        expected = parse_scores(text, metric)
        boundaries = sorted(generator.choices(range(len(text)), k=generator.randrange(1, 40)))
        assert parse_scores(text, metric, boundaries) == expected
        assert parse_scores(text, metric, range(len(text))) == expected


@pytest.mark.parametrize("chunk_size", [1000, 10**7])
@pytest.mark.parametrize("template", ["val_loss=7 loss={}.5 best loss=0 ", "val_loss=7,loss={}.5;"])
def test_overlong_line_loses_no_step(template, chunk_size):
    text = "".join(template.format(step) for step in range(40_000))
    assert len(text) > 10 * MAX_SEGMENT_LENGTH
    expected = [step + 0.5 for step in range(40_000)]
    assert parse_scores(text, boundaries=range(0, len(text), chunk_size)) == (expected, None)


def test_memory_is_bounded_for_an_endless_line():
    parser = ScoreParser("loss")
    tracemalloc.start()
    try:
        for _ in range(1000):
            assert parser.feed("." * 4000) == []
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 10 * MAX_SEGMENT_LENGTH
    assert parser.feed(" loss=0.5\n") == [0.5]
