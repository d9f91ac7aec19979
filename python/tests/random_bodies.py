"""Random kernel bodies, and two machines to run them on: one traces with JAX, and one computes with NumPy."""

import operator
import random

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl

TABLE_LENGTH = 3
ARITHMETIC = [operator.add, operator.add, operator.sub, operator.and_, operator.xor]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


class Concrete:
    """Runs one program of the grid. `touched` collects each site with its index."""

    minimum, maximum, number = staticmethod(min), staticmethod(max), np.int32

    def __init__(self, table):
        self.table, self.touched = table, []

    def touch(self, site, index):
        self.touched.append((site, int(index)))

    def remainder(self, a, b):
        return np.fmod(a, np.int32(b))

    def select(self, test, a, b):
        return a if test else b

    def switch(self, which, branches):
        return branches[min(max(int(which), 0), len(branches) - 1)]()

    def count(self, start, stop, step, state):
        for k in range(start, stop):
            state = step(np.int32(k), state)
        return state

    def repeat(self, test, step, state):
        while test(state):
            state = step(state)
        return state

    def with_cell(self, value, use):
        cell = np.array(value)
        use(cell)
        return cell[()]


class Traced:
    minimum, maximum, number = staticmethod(jnp.minimum), staticmethod(jnp.maximum), jnp.int32
    select, switch = staticmethod(jnp.where), staticmethod(lax.switch)
    count, repeat = staticmethod(lax.fori_loop), staticmethod(lax.while_loop)

    def __init__(self, table, touch):
        self.table, self.touch = table, touch

    def remainder(self, a, b):
        return lax.rem(a, jnp.int32(b))

    def with_cell(self, value, use):
        return pl.run_state(use)(value)


class Body:
    """Each part is a function of the machine, the values in scope, and the cells in scope."""

    def __init__(self, seed, *, writes_table):
        self.rng, self.writes_table, self.sites = random.Random(seed), writes_table, 0
        self._run = self._block(3, 1, 0)

    def __call__(self, machine, program):
        self._run(machine, [program], [])

    def _value(self, values, cells, depth=2):
        rng = self.rng
        small, recent = rng.randint(1, 4), max(rng.randrange(values), rng.randrange(values))
        if depth == 0 or rng.random() < 0.3:
            cell = rng.randrange(cells) if cells else None
            leaves = [lambda m, v, c: v[recent]] * 4 + [lambda m, v, c: m.number(small - 1)]
            leaves += [lambda m, v, c: m.table[v[recent] % TABLE_LENGTH], lambda m, v, c: m.table[small % TABLE_LENGTH]]
            return rng.choice(leaves + [lambda m, v, c: c[cell][()]] * 3 * bool(cells))
        a, b = self._value(values, cells, depth - 1), self._value(values, cells, depth - 1)
        op, test = rng.choice(ARITHMETIC), self._test(values, cells, 0)
        narrow = rng.choice([np.int8, np.uint8])
        return rng.choice(
            [
                lambda *s: op(a(*s), b(*s)),
                lambda *s: op(a(*s), b(*s)),
                lambda *s: a(*s) + small,
                lambda *s: a(*s) * small,
                lambda *s: a(*s) // small,
                lambda *s: a(*s) % small,
                lambda *s: s[0].remainder(a(*s), small),
                lambda *s: s[0].minimum(a(*s), b(*s)),
                lambda *s: s[0].maximum(a(*s), b(*s)),
                lambda *s: s[0].select(test(*s), a(*s), b(*s)),
                lambda *s: (a(*s) * 50).astype(narrow).astype(np.int32) // 32,
            ]
        )

    def _test(self, values, cells, depth=1):
        a, b, compare = self._value(values, cells, depth), self._value(values, cells, 0), self.rng.choice(COMPARISONS)
        return lambda *s: compare(a(*s), b(*s))

    def _block(self, depth, values, cells):
        """Returns all the values in scope at its end."""
        statements = []
        for _ in range(self.rng.randint(1, 3)):
            kinds = [self._for, self._for, self._while, self._branch, self._cell] if depth else []
            kinds += [self._store] * 2 * bool(cells or self.writes_table) + [self._site] * (depth < 2)
            statements.append(self.rng.choice(kinds or [self._site])(depth - 1, values, cells))
            values += 1
        if depth != 1:
            statements.append(self._site(0, values, cells))

        def run(m, v, c):
            for statement in statements:
                v = [*v, statement(m, v, c)]
            return v

        return run

    def _site(self, _, values, cells):
        site, index = self.sites, self._value(values, cells, self.rng.randint(0, 1))
        self.sites += 1

        def run(m, v, c):
            m.touch(site, index(m, v, c))
            return v[-1]

        return run

    def _store(self, _, values, cells):
        target, value = self.rng.randrange(-self.writes_table, cells), self._value(values, cells)
        place = self._value(values, cells, 0)

        def run(m, v, c):
            if target < 0:
                m.table[place(m, v, c) % TABLE_LENGTH] = value(m, v, c)
            else:
                c[target][()] = value(m, v, c)
            return v[-1]

        return run

    def _cell(self, depth, values, cells):
        first, block = self._value(values, cells, 1), self._block(depth, values, cells + 1)

        def run(m, v, c):
            def use(cell):
                block(m, v, [*c, cell])

            return m.with_cell(first(m, v, c), use)

        return run

    def _branch(self, depth, values, cells):
        which = self.rng.choice([self._test, self._test, self._value])(values, cells)
        blocks = [self._block(depth, values, cells) for _ in range(self.rng.randint(1, 2))]
        default = self._value(values, cells, 1)

        def run(m, v, c):
            branches = [lambda: default(m, v, c), *(lambda block=block: block(m, v, c)[-1] for block in blocks)]
            return m.switch(which(m, v, c).astype(np.int32), branches)

        return run

    def _carries(self, depth, values, cells):
        """For a loop that brings a counter and two carries into scope: their first values, and its body."""
        rng = self.rng
        first = [self._value(values, cells, rng.randint(0, 1)) for _ in range(2)]
        block, period = self._block(depth, values + 3, cells), rng.randint(2, 4)
        free, test = self._value(values + 3, cells), self._test(values + 3, cells)
        updates = [
            lambda x, y, s: x + period - 3,
            lambda x, y, s: (x + 1) % period,
            lambda x, y, s: s[0].select(x + 1 == period, s[0].number(0), x + 1),
            lambda x, y, s: s[0].select(y + 1 == period, x + 1, x),
            lambda x, y, s: s[0].select(test(*s), x + 1, x),
            lambda x, y, s: s[0].minimum(x + y, s[0].number(period)),
            lambda x, y, s: y,
            lambda x, y, s: free(*s),
            lambda x, y, s: s[1][-1],
        ]
        next_x, next_y = rng.choice(updates), rng.choice(updates)

        def step(m, v, c, k, x, y):
            scope = m, block(m, [*v, k, x, y], c), c
            return next_x(x, y, scope), next_y(y, x, scope)

        return (lambda *s: tuple(each(*s) for each in first)), step

    def _for(self, depth, values, cells):
        first, step = self._carries(depth, values, cells)
        start, stop = self._value(values, cells, 0), self._value(values, cells, 1)
        static = self.rng.choice([None, (0, self.rng.randint(0, 5)), (2, 5)])

        def run(m, v, c):
            bounds = static or (start(m, v, c) % 2, stop(m, v, c) % 5)
            return m.count(*bounds, lambda k, state: step(m, v, c, k, *state), first(m, v, c))[0]

        return run

    def _while(self, depth, values, cells):
        first, step = self._carries(depth, values, cells)
        limit, also = self._value(values, cells, 1), self._test(values + 3, 0)
        stride, mixed = self.rng.choice([1, 2, -1, -2]), self.rng.random() < 0.4
        before = self.rng.choice([operator.lt, operator.le] if stride > 0 else [operator.gt, operator.ge])
        result = self.rng.randrange(3)

        def run(m, v, c):
            end = limit(m, v, c) % 4 * stride - 1

            def test(state):
                return before(state[0], end) & also(m, [*v, *state], []) if mixed else before(state[0], end)

            def advance(state):
                return state[0] + stride, *step(m, v, c, *state)

            return m.repeat(test, advance, (m.number(0), *first(m, v, c)))[result]

        return run
