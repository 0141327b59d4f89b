"""Find the stored dataset and columns that a contract stands for, whatever they are called now."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from itertools import count

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.declared import header_key, header_signs
from kiosko_platform.contracts.sources.address import overlap, source_address
from kiosko_platform.errors import ContractError
from kiosko_platform.record.state import DatasetState


def unused_id(name: str, taken: Container[str]) -> str:
    candidates = (name if n == 1 else f"{name}~{n}" for n in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)


def dataset_ids(
    contracts: Mapping[str, Contract], states: Mapping[str, DatasetState], late: Iterable[str] = ()
) -> dict[str, str]:
    """The id of each contract's dataset. A stored dataset that has no contract is listed under its last name.

    The `late` contracts follow their `renamed_from` though they have a record of their own, which is set aside.
    """
    names = {dataset_id: state.name or dataset_id for dataset_id, state in states.items()}
    sources = {dataset_id: state.applied.source for dataset_id, state in states.items() if state.applied}
    stored_names, ids = set(names.values()), dict[str, str]()
    free = dict(names)

    def assign(candidates: list[str], fits: Callable[[Contract, str], bool]) -> None:
        found = {name: [each for each in free if fits(contracts[name], each)] for name in candidates if name not in ids}
        found = {name: matches for name, matches in found.items() if matches}
        for name, matches in found.items():
            matches = [each for each in matches if states[each].has_data] or matches[:1]
            rivals = [other for other in found if other != name and set(found[other]).intersection(matches)]
            if len(matches) > 1 or (rivals and states[matches[0]].has_data):
                raise _ambiguous([name, *rivals], [names[each] for each in matches])
            if matches[0] in free:
                ids[name] = matches[0]
                del free[matches[0]]

    def was_left(dataset_id: str) -> bool:
        """Whether no contract of the stored dataset's name reads its source any more."""
        namesake = contracts.get(names[dataset_id])
        return not namesake or not overlap(source_address(namesake), sources[dataset_id])

    def reads(contract: Contract, dataset_id: str) -> bool:
        return source_address(contract) == sources.get(dataset_id) and was_left(dataset_id)

    def succeeds(contract: Contract, dataset_id: str) -> bool:
        return contract.renamed_from == names[dataset_id]

    def gives_way(contract: Contract, dataset_id: str) -> bool:
        """Whether the name has passed to a dataset that reads this one's source. Names may swap."""
        own = next(each for each, name in names.items() if name == contract.dataset)
        is_wanted = any(reads(other, own) for other in contracts.values())
        return reads(contract, dataset_id) and (is_wanted or succeeds(contract, dataset_id))

    def is_unrelated(contract: Contract, dataset_id: str) -> bool:
        """A new feed under a retired name, in which the people who were erased from that couldn't be looked for."""
        state = states[dataset_id]
        headers = [header_key(name) for each in state.erasures for name in state.columns.get(each.column, [])]
        return (
            bool(headers)
            and state.is_retired
            and was_left(dataset_id)
            and contract.by_header.keys().isdisjoint(headers)
        )

    new = [name for name in contracts if name not in stored_names]
    assign([*new, *late], succeeds)
    assign(new, reads)
    assign([names[each] for each in free if each in sources and names[each] in contracts and was_left(each)], gives_way)
    for dataset_id, name in list(free.items()):
        if name in contracts and name not in ids and not is_unrelated(contracts[name], dataset_id):
            ids[name] = dataset_id
            del free[dataset_id]
    assign(list(contracts), succeeds)
    assign(list(contracts), lambda contract, each: each in sources and overlap(source_address(contract), sources[each]))
    taken = {*states, *ids.values()}
    for name in contracts:
        if name not in ids:
            ids[name] = unused_id(name, taken)
            taken.add(ids[name])
    removed = {name: dataset_id for dataset_id, name in free.items() if name not in ids}
    for dataset_id, name in free.items():
        if name in ids:  # Its name has passed to another dataset.
            aside = (f"{name}_replaced{n if n > 1 else ''}" for n in count(1))
            removed[next(each for each in aside if each not in removed and each not in ids)] = dataset_id
    return removed | ids


def _ambiguous(contracts: list[str], stored: list[str]) -> ContractError:
    return ContractError(
        [
            f"{' or '.join(contracts)} could be the new name of {' or '.join(stored)}, as they read the same source. "
            f"Add `renamed_from: {stored[0]}` to the contract that takes over its history."
        ]
    )


def column_ids(contract: Contract, known: Mapping[str, list[str]]) -> dict[str, str]:
    """Each column's id. A column is a known one if it has that one's name or, failing that, any of its headers."""
    by_name = {names[0]: column_id for column_id, names in known.items()}
    ids = {name: by_name[name] for name in contract.by_name if name in by_name}
    taken = set(ids.values())
    headers = {name: each for each, names in known.items() if each not in taken for name in names}
    by_key = {header_key(name): each for name, each in headers.items()}
    by_signs = {(header_key(name), header_signs(name)): each for name, each in headers.items()}
    for column in contract.columns:
        if column.name not in ids:
            own = (column.name, *column.aliases)
            matches = [by_signs.get((header_key(name), header_signs(name))) for name in own]
            matches += [by_key.get(header_key(name)) for name in own]
            match = next((each for each in matches if each and each not in taken), None)
            ids[column.name] = match or unused_id(column.name, taken | known.keys())
            taken.add(ids[column.name])
    return {name: ids[name] for name in contract.by_name}


def lost_headers(contract: Contract, known: Mapping[str, list[str]]) -> Iterator[tuple[str, str]]:
    """Each column that kept its name while all its aliases went to another column, and that other."""
    owners = {alias: column.name for column in contract.columns for alias in column.aliases}
    for name, *aliases in known.values():
        heirs = {owners[alias] for alias in aliases if alias in owners}
        if name in contract.by_name and heirs and name not in heirs:
            yield name, min(heirs)
