import json
import typing
from pathlib import Path

import plugin as sites
import pytest

from wasm_apiserver import Denied, Errors, Objects, ReadError, k8s, testing, values

CASES = json.loads((Path(__file__).parents[5] / "sdk/k8s-cases.json").read_text())

sites.define({"group": "g"})
V1 = sites.plugin.kinds[0].versions["v1"]


def site(name, namespace, host, size):
    metadata = {"name": name, "namespace": namespace, "labels": CASES["labels"]}
    return testing.read(V1, {"metadata": metadata, "spec": {"host": host, "size": size, "replicas": 2}})


@pytest.fixture(autouse=True)
def two_sites():
    testing.reset()
    testing.serve_own(V1, [site("a", "ours", "a.org", "3Gi"), site("b", "theirs", "b.org", "5Gi")])


def test_a_quota_counts_the_fake_siblings_under_a_guard():
    sites.quota(site("a", "ours", "a.org", "5Gi"), None, testing.request(V1, "ours", "a"))
    with pytest.raises(Denied, match="12Gi"):
        sites.quota(site("c", "ours", "c.org", "3Gi"), None, testing.request(V1, "ours", "c"))
    assert len(set(testing.guards())) == 1


def test_a_value_is_taken_in_any_namespace():
    errors = Errors()
    sites.unique(site("c", "ours", "b.org", 1), None, testing.request(V1, "ours", "c"), errors)
    assert errors.fields() == ["spec.host"]


def test_fake_objects_are_read_into_their_type():
    objects = Objects[sites.Site]("g", "v1", "sites")
    assert objects.get_in("ours", "a")["spec"]["size"].value() == 3 << 30
    assert objects.get("a", "theirs") is None
    assert Objects.namespaced() == [objects]
    with pytest.raises(ReadError):
        Objects("", "v1", "pods").list()


def test_the_config_can_be_set():
    testing.set_config({"group": "h"})
    assert sites.plugin.config() == {"group": "h"}


@pytest.mark.parametrize(("text", "canonical", "value"), CASES["quantities"])
def test_a_quantity_keeps_its_spelling_until_it_is_changed(text, canonical, value):
    quantity = k8s.Quantity(text)
    assert (values.dumps(quantity), str(quantity * 1), quantity.value()) == (json.dumps(text), canonical, value)


@pytest.mark.parametrize(("parse", "key"), [(k8s.Quantity, "notQuantities"), (k8s.parse_duration, "notDurations")])
def test_malformed_text_is_refused(parse, key):
    for text in CASES[key]:
        with pytest.raises(ValueError, match="must be a"):
            parse(text)


@pytest.mark.parametrize(("text", "seconds", "canonical"), CASES["durations"])
def test_durations_are_read_as_go_reads_them(text, seconds, canonical):
    duration = k8s.parse_duration(text)
    assert (duration.total_seconds(), k8s.format_duration(duration * 1)) == (seconds, canonical)


@pytest.mark.parametrize(("selector", "text", "matches"), CASES["selectors"])
def test_a_selector_matches_as_its_text_does(selector, text, matches):
    assert (k8s.selector_text(selector), k8s.selector_matches(selector, CASES["labels"])) == (text, matches)
    assert bool(Objects("g", "v1", "sites").list(labels=text)) == matches


@pytest.mark.parametrize(("amount", "total", "round_up", "scaled"), CASES["scaled"])
def test_a_percentage_is_scaled(amount, total, round_up, scaled):
    assert k8s.scaled(amount, total, round_up=round_up) == scaled


def test_a_condition_keeps_its_time_until_its_status_changes():
    conditions, times = [], []
    for holds, second in [(True, 1), (True, 2), (False, 3)]:
        k8s.set_condition(conditions, "Ready", holds, "Checked", now=k8s.parse_time(f"2024-01-01T00:00:0{second}Z"))
        times.append(k8s.find_condition(conditions, "Ready")["lastTransitionTime"].second)
    assert (times, len(conditions), k8s.is_condition_true(conditions, "Ready")) == ([1, 1, 3], 1, False)


def test_values_are_read_behind_annotations_and_loose_types_are_left_alone():
    loose = typing.TypedDict("Loose", {"any": typing.Dict, "size": typing.NewType("Size", k8s.Quantity)})  # noqa: UP006
    assert values.read(loose, {"any": {}, "size": "1k"})["size"].value() == 1000
    assert values.read(typing.Annotated[k8s.Quantity, ""], "1k").value() == 1000
