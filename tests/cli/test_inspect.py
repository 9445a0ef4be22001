"""`whovox inspect`."""


def test_inspect_describes_model_and_base(run_cli, enrolled_model_path):
    [model], [base] = (
        run_cli("inspect", "--json").records,
        run_cli("inspect", "robust", "--json").records,
    )
    assert set(model["speakers"]) == {"Linda", "John", "Cori"}
    assert base["speakers"] == {}
    assert base["base"] == model["base"] != {}
    assert "Linda" in run_cli("inspect", enrolled_model_path).stdout


def test_inspect_distinguishes_base_directory_and_missing_file(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "compact").mkdir()
    assert run_cli("inspect", "compact").status == 0
    assert "no file or base gone.wvx; check the path" in run_cli("inspect", "gone.wvx").stderr
    assert "no sketch at gone.wvs" in run_cli("inspect", "gone.wvs").stderr


def test_inspect_reports_training_k_of_encoder(run_cli):
    assert run_cli("inspect", "robust", "--json").records[0]["base"]["k"] == 95
