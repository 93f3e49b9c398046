"""Random nested structures, and the paths that whymem must report for them.

A structure is a variable and a chain of types. Each type has the next in one field, inside up to
two containers or smart pointers. The last type has a buffer, `bytes`.
"""
import math
import random
from dataclasses import dataclass
from string import Template

BUFFER = 20000


@dataclass(frozen=True)
class Wrapper:
    """In its texts, $T is the wrapped type, $X the wrapper, $E an element and $N their number."""
    type: str
    fill: str
    visit: str = ""
    is_collection: bool = False
    is_raw: bool = False
    is_innermost: bool = False  # it can wrap only a structure


@dataclass
class Level:
    name: str
    field: str
    wrappers: list  # outermost first, each with its number of elements
    padding: list  # the other fields' types
    position: int  # of the field among those

    def type_around(self, inner):
        for wrapper, count in reversed(self.wrappers):
            inner = substitute(wrapper.type, T=inner, N=count)
        return inner

    def fields(self, inner):
        fields = [(f"other{i}", each) for i, each in enumerate(self.padding)]
        fields.insert(self.position, (self.field, self.type_around(inner)))
        return fields


@dataclass
class Structure:
    number: int
    root: str  # "global", "thread-local" or "local"
    levels: list

    @property
    def variable(self):
        return f"root{self.number}" if self.root == "local" else f"ROOT{self.number}"

    @property
    def leaf(self):
        return f"Leaf{self.number}"

    @property
    def has_raw_pointers(self):
        return any(wrapper.is_raw for level in self.levels for wrapper, _ in level.wrappers)

    @property
    def buffers(self):
        return math.prod(count for level in self.levels for _, count in level.wrappers)

    def links(self):
        """Each level with the name of the type that it holds."""
        return zip(self.levels, [level.name for level in self.levels[1:]] + [self.leaf])

    def path(self, is_wrapped):
        """IS_WRAPPED: the variable is a library's type around the first structure."""
        steps = [self.variable] if is_wrapped else []
        is_member = False
        for level in self.levels:
            holder = steps.pop() if is_member else level.name if steps else self.variable
            steps.append(f"{holder}.{level.field}")
            if any(wrapper.is_collection for wrapper, _ in level.wrappers):
                steps[-1] += "[*]"
            # A structure within a structure adds only its field's name.
            is_member = not level.wrappers
        return steps + [f"{steps.pop() if is_member else self.leaf}.bytes"]


def substitute(text, **values):
    return Template(text).safe_substitute(values)


def make_structures(seed, count, wrappers, padding):
    chance = random.Random(seed)
    deck = []

    def draw(is_innermost):
        """Each wrapper comes once before any comes again."""
        while not (fitting := [each for each in deck if is_innermost or not each.is_innermost]):
            deck.extend(chance.sample(wrappers, len(wrappers)))
        deck.remove(fitting[0])
        return fitting[0], chance.randint(2, 4) if fitting[0].is_collection else 1

    def make_level(number, depth):
        others = chance.choices(padding, k=chance.randint(0, 3))
        drawn = [draw(not i) for i in range(chance.choice([0, 1, 1, 1, 2, 2]))]
        return Level(f"Type{number}x{depth}", f"field{depth}", drawn[::-1], others,
                     chance.randint(0, len(others)))

    structures = []
    while len(structures) < count:
        number = len(structures)
        structure = Structure(number, ("global", "local", "thread-local")[number % 3],
                              [make_level(number, i) for i in range(chance.randint(1, 3))])
        if structure.buffers <= 200:
            structures.append(structure)
    return structures
