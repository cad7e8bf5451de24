import ast
from collections import Counter


def test_no_class_name_means_two_things(pytestconfig):
    files = (pytestconfig.rootpath / "flopcount").rglob("*.py")
    nodes = (node for file in files for node in ast.parse(file.read_bytes()).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, uses in names.items() if uses > 1 and not name.startswith("_")] == []
