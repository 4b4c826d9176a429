from omop_plp._utils.errors import suggest


def test_advice_for_a_wide_table_does_not_list_every_column():
    advice = suggest("id", (f"gene{number:04}" for number in range(7000)))
    assert advice.endswith("gene0059 and 6,940 more.")
    assert suggest("id", ["b", "a"]) == "Choose from: a, b."
