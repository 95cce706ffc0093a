import subtone
from tests.launching import FEELINGS, Launch
from tests.redis_server import redis_server  # noqa: F401


def test_a_live_run_is_listed_pinned_and_fully_scored_through_redis(tmp_path, redis_server, subtone_says):  # noqa: F811
    out, url = tmp_path / "run", redis_server.url
    settings = {"run.snapshot_steps": 5, "run.keep_snapshots": 1}
    with Launch(out, "--serial", "--minutes=5", "--eval", FEELINGS, "--redis", url, settings=settings) as launch:
        launch.wait_for(lambda state: len(state.snapshots) > 2)
        subtone_says("pause", out)
        step = subtone.snapshots(out)[-1].step
        subtone_says("snapshots", url, "--full", 0)
        subtone_says("snapshots", out, "--pin", step)
        launch.wait_for(lambda state: "knn_mean_recall" in state.snapshots[0].scores["feelings"])
        subtone_says("resume", out)
        launch.wait_for(lambda state: state.snapshots[-1].step >= step + 20)
        listed = subtone_says("snapshots", url, "--json")
    assert "knn_mean_recall" in listed[0]["scores"]["feelings"]
    assert "hunter2" not in str(listed) + subtone.report(url, out=tmp_path / "r.html").read_text()
    assert step in [each["step"] for each in listed if each["pinned"]]
    assert subtone.load(f"{out}@{step}").step == step
