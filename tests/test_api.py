"""The public API's docstrings agree with its signatures, their examples run, and the reference page is current."""

import doctest
import inspect
import pkgutil
from contextlib import chdir

import pytest

import omop_plp as plp
from docs import api_page
from docs.api_page import items, parameters, sections
from tests.helpers import blocks

PUBLIC = api_page.public()


def names_in(documented, title):
    return [name for names, *_ in items(sections(documented).get(title, "")) for name in names.strip("*").split(", ")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("examples")):
        exec(blocks("api.md", "python")[0], {})
    return folder


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_has_the_parameters_of_the_signature_and_an_example(name):
    documented = PUBLIC[name]
    assert names_in(documented, "Parameters") == [one.name for one in parameters(documented)]
    assert inspect.isclass(documented) or items(sections(documented)["Returns"])
    assert "." in name or ">>> " in sections(documented)["Examples"]
    stated = {
        names: kind.partition(", default ")[2] for names, kind, _ in items(sections(documented).get("Parameters", ""))
    }
    for one in parameters(documented):
        if stated.get(one.name) and one.default is not one.empty:
            assert eval(stated[one.name]) == one.default, one.name


@pytest.mark.parametrize("name", [name for name, one in PUBLIC.items() if "Examples" in sections(one)])
def test_the_example_runs(folder, name):
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {"plp": plp}, name, None, None)
    failures = []
    with chdir(folder):
        doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(example, out=failures.append)
    assert not failures, "".join(failures)


def test_the_documented_attributes_exist(folder):
    results, rows = plp.Results(folder / "results"), [[0], [1], [2]]
    instances = {
        "Results": results,
        "Study": results.study,
        "Model": plp.load_model(results.folder),
        "Dataset": plp.extract(results.study, folder / "north.duckdb"),
        "LassoClassifier": plp.LassoClassifier().fit(rows, [0, 1, 0]),
        "CoxnetRegression": plp.CoxnetRegression().fit(rows, [[1, 2], [1, 1], [0, 3]]),
    }
    for name, documented in PUBLIC.items():
        assert [one for one in names_in(documented, "Attributes") if one not in dir(instances[name])] == []


def test_no_public_name_is_replaced_by_a_package_when_that_is_imported():
    assert not {module.name for module in pkgutil.iter_modules(plp.__path__)} & set(plp.__all__)
    assert inspect.isfunction(plp.compare)
    assert inspect.isfunction(plp.plot)


def test_the_reference_page_is_current():
    assert api_page.PAGE.read_text(encoding="utf-8") == api_page.page(), "Run: python3 dev.py docs"
