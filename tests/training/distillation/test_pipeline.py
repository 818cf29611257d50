import json
import random
import shutil

import pytest
from pytest import approx

import hierconv

CALM_WORDS = [
    "thanks",
    "for",
    "the",
    "source",
    "i",
    "agree",
    "with",
    "your",
    "edit",
    "page",
    "is",
    "fine",
    ",",
]


@pytest.mark.slow
@pytest.mark.parametrize(("teacher_count", "is_forecaster"), [(0, False), (0, True), (1, True)])
def test_distilled_model_learns_both_scores_and_resumes(
    run_cli,
    encoder_directory,
    make_model,
    make_separable_pairs,
    write_jsonl,
    repository_root,
    tmp_path,
    teacher_count,
    is_forecaster,
):
    generator, examples = random.Random(0), []
    for index in range(400):
        is_abusive = index % 2
        words = generator.choices(CALM_WORDS, k=generator.randint(3, 6))
        words += [generator.choice(["liar", "stupid", "wrong", "nonsense"])] * is_abusive
        # The validation comments have words outside the tiny vocabulary, in any position.
        words += ["unknown"] * generator.randint(0, 6)
        generator.shuffle(words)
        examples.append({"text": " ".join(words), "tension": 9 * is_abusive})
    (training_data := tmp_path / "training_data").mkdir()
    write_jsonl(training_data / "written_comments.jsonl", examples)
    (training_data / "ratings.tsv").touch()
    shutil.copy(repository_root / "training_data/frames.json", training_data)
    student = encoder_directory
    if is_forecaster:  # a forecaster of that encoder, which has trained on fold 1
        (student := tmp_path / "forecaster").mkdir()
        # Only a forecaster with a student's head is a reference.
        student_head = {"num_hidden_layers": 0, "context_window": 6, "recency_decay": 0.5}
        make_model(**{} if teacher_count else student_head).save_pretrained(student)
        (student / "training_summary.json").write_text('{"test_folds": [0]}')
    dataset = write_jsonl(tmp_path / "pairs.jsonl", make_separable_pairs(40))
    flags = {
        "dataset": dataset,
        "training_data": training_data,
        "output_dir": tmp_path / "run",
        "teacher": encoder_directory,
        "teacher_count": teacher_count,
        "student": student,
        "student_epochs": 1 if teacher_count else 3,
        "intermediate_size": 16,
        "batch_size": 16,
        "learning_rate": 3e-3,
    }
    command = ["distill", *(f"--{name}={value}" for name, value in flags.items())]
    status, stdout, stderr = run_cli(*command)
    assert status == 0, stderr
    assert json.loads(stdout)["validation"]["roc_auc"] > 0.9
    assert json.loads(stdout)["test_folds"] == ([0] if is_forecaster else [0, 1])

    thread = ["thanks for the source", "your edit stupid"]
    actual = hierconv.load(tmp_path / "run/packed", backend="onnx").forecast(thread)
    assert actual.abuse_scores[0] < 0.5 < actual.abuse_scores[1]
    full, packed = (
        hierconv.load(tmp_path / "run" / name, precision="float32").forecast(thread)
        for name in ("model", "packed")
    )
    assert packed.scores == approx(full.scores, abs=1e-5)
    assert actual.scores == approx(full.scores, abs=0.02)

    status, second_stdout, stderr = run_cli(*command)
    assert (status, second_stdout, "running the stage" in stderr) == (0, stdout, False)
    assert "other arguments" in run_cli(*command, "--student_epochs", 5)[2]
    (training_data / "ratings.tsv").write_text("0123456789ab\t3\n")
    assert "other arguments or data" in run_cli(*command)[2]


@pytest.mark.parametrize("name", ["student_layers", "hidden_size", "student_epochs"])
def test_distill_rejects_empty_student(run_cli, name):
    status, _, stderr = run_cli("distill", "--dataset", "wtp", f"--{name}", 0)
    assert status != 0
    assert f"--{name} must be positive" in stderr


def test_distill_rejects_other_architecture_before_any_stage(
    run_cli, make_separable_pairs, write_jsonl, repository_root, tmp_path
):
    (tmp_path / "config.json").write_text('{"model_type": "distilbert"}')
    status, _, stderr = run_cli(
        *("distill", "--dataset", write_jsonl(tmp_path / "pairs.jsonl", make_separable_pairs(5))),
        *("--training_data", repository_root / "training_data", "--student", tmp_path),
        *("--output_dir", tmp_path / "run"),
    )
    assert (status, "not distilbert" in stderr, (tmp_path / "run").exists()) == (1, True, False)
