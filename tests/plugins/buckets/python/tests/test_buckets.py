import plugin as buckets
import pytest

from wasm_apiserver import ApiError, Context, testing


def run():
    return buckets.reconcile({"spec": {"url": "https://store.invalid"}}, Context(name="a b"))


def test_the_fake_records_calls_and_answers_as_it_is_told():
    testing.reset()
    assert run().requeue_after_seconds == 90
    assert [call.method for call in testing.calls()] == ["POST", "PATCH", "PUT", "PATCH"]
    assert testing.calls()[2].target == "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-public/roles/a%20b"
    testing.answer(lambda call: (409, {"message": "stale"}) if call.method == "PUT" else (200, call.body))
    with pytest.raises(ApiError, match="stale"):
        run()
