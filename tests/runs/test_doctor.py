import json
import sys

import jax
import pytest

from tempdiv import bayes
from tempdiv.models import layers
from tempdiv.runs import doctor

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def one_block(monkeypatch):
    monkeypatch.setitem(doctor._MODEL, "num_blocks", 1)


def test_a_step_the_references_and_a_rollout_match_the_hosts(either_tuning, command):
    status, output, _ = command("doctor", "--json")
    report = json.loads(output)
    assert (status, report["ok"], report["tuning"]) == (0, True, either_tuning)
    assert report["platform"] == jax.default_backend()
    assert len(report["devices"]) == jax.local_device_count()


def test_small_planted_faults_are_found_where_they_are(command, monkeypatch, request):
    right = layers._standardise.fun

    def too_steep(primals, tangents):
        y, slope = jax.jvp(right, primals, tangents)
        return y, 1.002 * slope

    wrong = jax.custom_jvp(right)
    wrong.defjvp(too_steep)
    transformer, ridge = sys.modules["tempdiv.models.transformer"], bayes.ridge
    draw = transformer.draw_label
    monkeypatch.setattr(layers, "_standardise", wrong)
    monkeypatch.setattr(transformer, "draw_label", lambda *x: 1.002 * draw(*x))
    monkeypatch.setattr(bayes, "ridge", lambda xs, ys, noise_var: ridge(xs, ys, 1.02 * noise_var))
    jax.clear_caches()
    request.addfinalizer(jax.clear_caches)

    status, output, errors = command("doctor")
    assert status == 1
    assert {x.split()[0] for x in output.splitlines() if "MISMATCH" in x} == {
        "gradient",
        "rollout",
        "ridge",
    }
    assert "gradient, rollout, ridge" in errors
