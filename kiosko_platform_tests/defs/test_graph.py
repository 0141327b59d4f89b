from pathlib import Path

from kiosko_platform import build_definitions

SNAPSHOT = Path(__file__).with_name("sample_graph.txt")


def outline(root):
    graph, lines = build_definitions(root, pictures=False).resolve_asset_graph(), []
    for node in graph.asset_nodes:
        parents = sorted(key.to_user_string() for key in node.parent_keys)
        line = f"{node.key.to_user_string()}{' (daily)' * node.is_partitioned} <- {' '.join(parents) or 'nothing'}"
        checks = sorted(key.name for key in node.check_keys)
        lines.append(line + f"\n    checks: {' '.join(checks)}" * bool(checks) + "\n")
    return "".join(sorted(lines))


def test_the_sample_s_graph_is_as_pinned(loaded_sample):
    assert outline(loaded_sample) == SNAPSHOT.read_text()
