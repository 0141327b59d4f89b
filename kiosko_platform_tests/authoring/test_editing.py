import pytest

from kiosko_platform.authoring.editing import edited
from kiosko_platform.errors import KioskoError

CONTRACT = """\
# Ventas del año 🧾
dataset: sales
owner: josé@kiosko
status:   draft   # until reviewed
scope:  # by shop
  tenant: shop  # not the till
schema:
  - {name: shop,  type: string, pii: false}  # flow
  - name: año
    type: string  # block
    pii: true
    description: |
      Text, # not a comment.
    # unique: true

  # The next one.
  - pii: true
    name: no
    type: string
# The end.
"""


@pytest.mark.parametrize("dress", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"])
@pytest.mark.parametrize(
    ("columns", "top", "old", "new"),
    [
        ({}, {"status": "reviewed"}, "draft   #", "reviewed   #"),
        ({}, {"status": None}, "status:   draft   #", "#"),
        ({}, {"owner": None, "shared": None}, "owner: josé@kiosko\n", ""),
        ({}, {"shared": "true"}, "# The end.\n", "# The end.\nshared: true\n"),
        ({}, {"scope": "{owner: año}"}, "scope:  # by shop\n  tenant: shop", "# by shop\nscope: {owner: año}"),
        ({}, {"scope": None}, "scope:  # by shop\n  tenant: shop  #", "# by shop\n#"),
        ({"shop": {"pii": "true", "mask": "redact"}}, {}, "pii: false}", "pii: true, mask: redact}"),
        ({"shop": {"pii": None}}, {}, ", pii: false}", "}"),
        ({"shop": {"type": None}}, {}, "type: string, ", ""),
        ({"año": {"mask": "redact"}}, {}, "# unique: true\n", "# unique: true\n    mask: redact\n"),
        ({"año": {"pii": None}}, {}, "    pii: true\n", ""),
        ({"año": {"description": "Short"}}, {}, "|\n      Text, # not a comment.", "Short"),
        ({"no": {"pii": None}}, {}, "- pii: true\n    name", "- name"),
        ({"no": {"mask": "redact"}}, {}, "# The end.", "    mask: redact\n# The end."),
    ],
)
def test_only_the_asked_text_changes(dress, columns, top, old, new):
    assert CONTRACT.count(old) == 1
    assert edited(dress(CONTRACT), columns, top) == dress(CONTRACT.replace(old, new))


def test_several_columns_change_at_once_in_a_file_with_no_last_line_end():
    text = "\ufeffstatus: draft\nschema:\n- {name: a, pii: true,}\n- name: b\n  pii:"
    changes = {"b": {"pii": "false", "mask": "token"}, "a": {"pii": None, "classification": "public"}}
    assert edited(text, changes, {"status": None, "shared": "true"}) == (
        "\ufeffschema:\n- {name: a, classification: public, }\n- name: b\n  pii: false\n  mask: token\nshared: true"
    )


SHARED = "schema:\n  - &text {name: a, type: &t string, pii: true}\n  - {<<: *text, name: b, type: *t}\n"


def test_an_inherited_or_aliased_key_is_overridden_in_place():
    assert edited(SHARED, {"b": {"type": "json", "pii": "false"}}, {}) == SHARED.replace("*t}", "json, pii: false}")


@pytest.mark.parametrize(
    ("text", "columns", "advice"),
    [
        (SHARED, {"a": {"pii": "false"}}, "set pii: false in column a"),
        (SHARED, {"b": {"pii": None}}, "remove pii in column b"),
        ("schema: [{name: a}]", {"a": {"pii": "true, mask: redact"}}, "set pii"),
        ("schema: [", {"a": {"pii": "true"}}, "set pii"),
    ],
)
def test_a_change_that_would_do_more_or_less_than_asked_is_left_to_the_user(text, columns, advice):
    with pytest.raises(KioskoError, match=f"Edit it by hand: {advice}"):
        edited(text, columns, {})


def test_an_unknown_column_is_refused_with_the_nearest():
    with pytest.raises(KioskoError, match=r'no column "shoe"\. Did you mean "shop"'):
        edited(CONTRACT, {"shoe": {"pii": "true"}}, {})
