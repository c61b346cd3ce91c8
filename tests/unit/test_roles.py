"""Every entry point of the newest header has a role that somebody chose."""

from cushim.build_shim.folder import packaged
from cushim.generator.model import base_name
from cushim.generator.roles import role_by_name
from support.paths import DATA


def chosen_roles():
    lines = (DATA / "driver-roles.txt").read_text().splitlines()
    roles = {}
    for word in " ".join(line for line in lines if not line.startswith("#")).split():
        if word.endswith(":"):
            role = word.removesuffix(":")
        else:
            roles[word] = role
    return roles


def test_the_rules_give_each_entry_point_the_role_that_was_chosen_for_it():
    names = packaged().manifest["driver"]["entry_points"]
    given = {base_name(name): role_by_name(name) for name in names}
    chosen = chosen_roles()
    new = {name: role for name, role in given.items() if name not in chosen}
    assert not new, "check these roles, and add them to tests/data/driver-roles.txt"
    assert given == chosen
