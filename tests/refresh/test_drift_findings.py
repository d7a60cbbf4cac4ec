"""The comparison of a day's examples with the earlier ones, through plain functions."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from shardwright_transforms._statistics.drift import Context, Novelty, compare, relabelling, since
from shardwright_transforms._statistics.sample import Sample, greatest_key

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
SIZES = (5, 20, 100, 300, 1200)


def texts(values):
    return np.array([str(value) for value in values], object)


def day(number, rows, first_row, seed):
    """Customers with a photo each. Days differ a little, as real ones do."""
    random = np.random.default_rng([seed, number])
    age = np.rint(random.normal(40 + random.normal(0, 0.7), 12, rows))
    income = random.lognormal(np.log(50) + random.normal(0, 0.03), 0.5, rows)
    plan = random.choice(["free", "plus", "pro"], rows, p=[0.6, 0.3, 0.1])
    churns = (age - 40) / 4 + (plan == "free") - 0.6 + random.logistic(0, 1, rows) > 0
    ids = first_row + np.arange(rows, dtype=float)
    columns = {
        "age": age,
        "income": income,
        "plan": texts(plan),
        "score": np.where(random.random(rows) < 0.1, np.nan, random.random(rows)),
        "claims": random.pareto(1.1, rows) * (random.random(rows) < 0.2),
        "visits": random.poisson(2, rows).astype(float),
        "city": texts(f"town-{chr(0x100 + n % 200)}" for n in random.zipf(1.6, rows)),
        "note": texts("word " * n + str(random.random()) for n in random.integers(1, 9, rows)),
        # These are meant to move.
        "user_id": random.integers(0, first_row + rows, rows).astype(float),
        "invoice": ids,
        "seen": 1.7e9 + 86400 * (number + random.random(rows)),
        "date": texts([np.datetime64("2024-01-01") + number] * rows),
        "shop_open": texts([WEEKDAYS[number % 7]] * rows),
        "day_of_week": np.full(rows, number % 7.0),
        "load": texts([f"batch-{number}"] * rows),
        "run": np.full(rows, float(number)),
    }
    images = {
        "brightness": random.normal(115, 30, rows).clip(5, 250),
        "height": random.choice([375.0, 500, 333], rows),
        "format": texts(random.choice(["jpeg", "png"], rows, p=[0.97, 0.03])),
    }
    keys = random.integers(0, 2**64, rows, np.uint64)
    return Sample(keys, texts(np.where(churns, "yes", "no")), columns, images)


def findings(old, new):
    """Both are sampled as a build samples them, and categories are counted in all rows."""
    categories = {
        name: Novelty(set(values), Counter(new.columns[name]))
        for name, values in old.columns.items()
        if values.dtype == object and len(set(values)) <= 256
    }
    sampled = [
        each.take(each.keys <= greatest_key(len(each), len(each.columns))) for each in (old, new)
    ]
    return compare(*sampled, Context("churn", "classify", categories))


def history(rows, seed, days=5):
    old = Sample.joined([day(n, rows, n * rows, seed) for n in range(days)])
    return old, day(days, rows, days * rows, seed)


def test_of_200_calm_days_at_most_two_raise_an_alarm():
    alarms, days = [], 0
    for seed, first in enumerate((30, 100, 200, 1000, 9000)):
        old = day(0, first, 0, seed)
        for number in range(1, 41):
            rows = SIZES[(number + seed) % len(SIZES)] if first > 200 else SIZES[number % 3]
            new = day(number, rows, len(old), seed)
            if found := findings(old, new):
                alarms.append((seed, number, [each.message for each in found]))
            old, days = Sample.joined([old, new]), days + 1
    assert days == 200
    assert len(alarms) <= 2, alarms


def changed(sample, **columns):
    return replace(sample, columns=sample.columns | columns)


def with_new_category(new):
    return changed(new, plan=texts(["gold", *new.columns["plan"][1:]]))


def with_black_images(new):
    brightness = new.images["brightness"] * (np.arange(len(new)) % 3 > 0)
    return replace(new, images=new.images | {"brightness": brightness})


FAULTS = {
    "unit": (lambda s: changed(s, income=s.columns["income"] * 10_000), {("income", "values")}),
    "emptied": (lambda s: changed(s, age=s.columns["age"] * np.nan), {("age", "gaps")}),
    "emptied text": (lambda s: changed(s, plan=texts([""] * len(s))), {("plan", "gaps")}),
    "swapped": (
        lambda s: changed(s, age=s.columns["visits"], visits=s.columns["age"]),
        {("age", "values"), ("visits", "values")},
    ),
    "category": (with_new_category, {("plan", "new-category")}),
    "inverted": (
        lambda s: replace(s, labels=texts(np.where(s.labels == "yes", "no", "yes"))),
        {("churn", "labels")},
    ),
    "black": (with_black_images, {("image brightness", "black")}),
    "milliseconds": (lambda s: changed(s, seen=s.columns["seen"] * 1000), {("seen", "values")}),
    "one class": (lambda s: replace(s, labels=texts(["no"] * len(s))), {("churn", "shares")}),
}


@pytest.mark.parametrize("rows", [40, 300, 3000])
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_caught_on_its_day_and_blamed_on_its_column(fault, rows):
    spoil, expected = FAULTS[fault]
    old, new = history(rows, rows)
    assert {(each.column, each.kind) for each in findings(old, spoil(new))} == expected


def test_half_of_a_days_labels_inverted():
    old, new = history(200, 1)
    new.labels[::2] = np.where(new.labels[::2] == "yes", "no", "yes")
    assert [each.kind for each in findings(old, new)] == ["labels"]


def numbers(values):
    values = np.array(values, float)
    return Sample(
        np.arange(len(values), dtype=np.uint64), np.full(len(values), None), {"x": values}
    )


def messages(old, new):
    return [each.message for each in compare(numbers(old), numbers(new), Context())]


def test_findings_are_in_the_datas_own_words():
    old = np.linspace(10, 90, 401)
    assert messages(old, [400_000, 501_000, 600_000]) == ["x: the median was 50, and is 501,000"]
    assert messages(old, [*old[::4], *[7e5] * 10]) == [
        "x: values were from 10 to 90, and 9% are far outside that, such as 700,000"
    ]
    old, new = history(300, 0)
    swapped = findings(old, FAULTS["swapped"][0](new))
    assert swapped[0].message.endswith("and is 2. It may be swapped with visits")


@pytest.mark.parametrize(
    "convert", [lambda c: c * 1.8 + 32, lambda c: c + 273.15, lambda c: c * 2, lambda c: c / 1000]
)
def test_a_change_of_unit_is_not_taken_for_a_counter(convert):
    old, new = np.random.default_rng(0).normal(20, 2, (2, 300))
    assert messages(old, convert(new))


def test_a_wide_table_raises_no_more_alarms():
    random = np.random.default_rng(0)
    old, new = (
        replace(
            numbers(range(rows)),
            columns=dict(zip(map(str, range(2000)), random.normal(size=(2000, rows)), strict=True)),
        )
        for rows in (256, 25)
    )
    assert compare(old, new, Context()) == []


def test_the_greatest_floats_do_not_overflow():
    assert messages([-1.7e308, 1.7e308] * 20, [1.7e308, -1.7e308] * 20) == []


def test_corrections_are_no_mass_relabelling():
    assert not [*relabelling("y", 3, 10), *relabelling("y", 9, 100), *relabelling("y", 200, 10_000)]
    [found] = relabelling("y", 500, 1000)
    assert found.message == "y: 500 of the 1,000 earlier examples were relabelled (50%)"


def test_a_lasting_change_is_news_once():
    old = np.linspace(10, 90, 401)
    first = since(compare(numbers(old), numbers(old[::4] * 1000), Context()), [])
    mixed = numbers([*old, *old * 1000])

    def after(values):
        return [
            each["repeated"] for each in since(compare(mixed, numbers(values), Context()), first)
        ]

    assert [each["repeated"] for each in first] == [False]
    assert after(old * 1010) == [True]
    assert after(old) == []  # as it used to be
    assert after(old * 1e6) == [False]
    inverted = since([*relabelling("y", 500, 1000)], [])
    assert since([*relabelling("y", 500, 1000)], inverted) == inverted
