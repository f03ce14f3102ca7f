"""Tell whether a user's function or DoFn may remember something from one clip to the next.

It can remember only by changing something that outlives the call: a global, a variable of an
enclosing function, an attribute of `self`, or an object that one of those refers to. So the check
has two parts, and follows the user's helper functions and objects:

- Its code must not assign to such a thing, or call a method such as `append` on it.
- It must not refer to a value that is only useful when changed, such as an empty set or a counter.

When in doubt the answer is yes, which only costs the reuse of records. The code of libraries is not
read, so a model is trusted to give the same result for the same clip.
"""

import ast
import dis
import functools
import inspect
import linecache
import random
import sys
import sysconfig
from collections.abc import Iterator, Mapping, MutableMapping, MutableSequence, MutableSet
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_FunctionNode = ast.FunctionDef | ast.Lambda

_CHANGING_METHODS = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "pop"),
    *("popitem", "popleft", "put", "remove", "send", "setdefault", "subtract", "update"),
}
_FUNCTIONS_THAT_CHANGE_THEIR_ARGUMENT = {"next", "setattr", "heappush", "heappushpop", "insort"}
_CONTAINER_NAMES = {"set", "dict", "list", "deque", "defaultdict", "Counter", "OrderedDict"}
_CALLED_ONCE = {"__init__", "__post_init__", "__setstate__", "setup", "teardown"}

_CONTAINERS = (MutableMapping, MutableSequence, MutableSet)
_CHANGED_BY_USE = (Iterator, random.Random, np.random.Generator, np.random.RandomState)
_CONSTANTS = (str, bytes, int, float, complex, type(None))
_FRAMEWORKS = {"apache_beam", "soundshard"}


def may_keep_state(dofn: object, arguments: list[object]) -> bool:
    """`arguments` are what Beam passes to the DoFn after each clip."""
    search = _Search()
    return search.finds_state_in_step(dofn) or any(map(search.finds_state, arguments))


class _Search:
    """Visits everything that a step refers to, each once."""

    def __init__(self) -> None:
        self._visited: dict[int, object] = {}  # holds them, so that no id is used again
        self._own_packages: set[str] = set()  # the user's, even if they are installed

    def finds_state_in_step(self, step: Any) -> bool:
        """Unwraps what Beam has put around the user's code, as `Map` and `Filter` do."""
        while isinstance(step, functools.partial):
            if self.finds_state((*step.args, *step.keywords.values())):
                return True
            step = step.func
        package = _package_of(step)
        if package != "apache_beam":
            if package not in sys.stdlib_module_names:
                self._own_packages.add(package)
            return self.finds_state(step)
        if self._was_visited(step):
            return False
        held = _closure(step) if inspect.isfunction(step) else getattr(step, "__dict__", {})
        inner = [one for one in held.values() if inspect.isroutine(one) or _is_step(one)]
        return any(map(self.finds_state_in_step, inner))

    def finds_state(self, value: Any) -> bool:
        if isinstance(value, _CONSTANTS) or self._was_visited(value):
            return False
        if isinstance(value, _CHANGED_BY_USE):
            return not hasattr(value, "write")  # a file such as sys.stderr is an iterator too
        if isinstance(value, _CONTAINERS) and not value:
            return True
        if isinstance(value, FunctionType):
            return self._finds_state_in_function(value)
        return any(map(self.finds_state, self._parts(value)))

    def _finds_state_in_function(self, function: FunctionType) -> bool:
        if not self._is_own(function):  # but it may be a decorator around the user's function
            return any(
                map(self.finds_state, filter(inspect.isfunction, _closure(function).values()))
            )
        shared = _shared_values(function)
        return _changes_shared(function, shared) or any(map(self.finds_state, shared.values()))

    def _parts(self, value: Any) -> list[Any]:
        """What the user's code can reach through a value."""
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return [value.func, *value.args, *value.keywords.values()]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, Mapping):
            return list(value.values())
        if isinstance(value, list | tuple):
            return list(value)
        if inspect.isbuiltin(value):  # such as `seen.add`
            return [value.__self__]
        if isinstance(value, type):
            own_classes = filter(self._is_own, value.__mro__)
            return [member for kind in own_classes for member in _attributes(kind)]
        if isinstance(value, ModuleType) or not self._is_own(type(value)):
            return []
        return [type(value), *_attributes(value)]

    def _is_own(self, code: type | FunctionType) -> bool:
        package = _package_of(code)
        if package in _FRAMEWORKS:
            return False
        if package in self._own_packages:
            return True
        if isinstance(code, FunctionType):
            return not _is_library_file(code.__code__.co_filename)
        return not _is_installed(inspect.getmodule(code))

    def _was_visited(self, value: object) -> bool:
        was_visited = id(value) in self._visited
        self._visited[id(value)] = value
        return was_visited


def _attributes(owner: object) -> Iterator[Any]:
    """The methods and values of a class or an object, without those that Python or Beam add."""
    for name, value in getattr(owner, "__dict__", {}).items():
        if inspect.isfunction(value) or not name.startswith(("__", "_type_hints")):
            yield value


def _is_step(value: object) -> bool:
    """A DoFn, a partial or another callable object, as opposed to a type hint."""
    is_type_hint = isinstance(value, type) or _package_of(value) in ("typing", "types")
    return (callable(value) or hasattr(value, "process")) and not is_type_hint


def _package_of(value: object) -> str:
    if isinstance(value, FunctionType):  # a wrapper may copy `__module__`, but not the globals
        module = value.__globals__.get("__name__")
    else:
        module = (value if isinstance(value, type) else type(value)).__module__
    return str(module).partition(".")[0]


def _is_installed(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    return file is None or _is_library_file(file)


def _is_library_file(path: str) -> bool:
    is_standard = path.startswith((sysconfig.get_path("stdlib") + "/", "<frozen"))
    return is_standard or "/site-packages/" in path or "/dist-packages/" in path


def _closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # it is not assigned yet
            continue
    return values


def _names_used(code: CodeType) -> set[str]:
    """The globals and attributes that the code uses, and those of the functions inside it."""
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names_used, inner))


def _shared_values(function: FunctionType) -> dict[str, Any]:
    """What outlives a call, by name: globals, enclosing variables and default arguments."""
    names = _names_used(function.__code__)
    values = {name: value for name, value in function.__globals__.items() if name in names}
    values |= _closure(function)
    for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        if parameter.default is not parameter.empty:
            values[name] = parameter.default
    for name, module in list(values.items()):
        if isinstance(module, ModuleType) and not _is_installed(module):
            values |= {f"{name}.{key}": one for key, one in vars(module).items() if key in names}
    return values


def _changes_shared(function: FunctionType, shared: Mapping[str, Any]) -> bool:
    code = function.__code__
    nodes = _syntax_trees(function)
    is_method = code.co_varnames[:1] in (("self",), ("cls",))
    if function.__name__ in _CALLED_ONCE:
        return any(map(_stores_empty_container, nodes))
    if not nodes:  # without its source, as after `python -c`, it must have nothing to change
        unchangeable = (*_CONSTANTS, ModuleType, FunctionType, type)
        has_changeable = any(not isinstance(one, unchangeable) for one in shared.values())
        return has_changeable or _assigns_without_source(code, is_method)
    names = {*shared, *code.co_varnames[:is_method]}
    modules = {name for name, value in shared.items() if isinstance(value, ModuleType)}
    return any(_changes(node, names, modules) for node in nodes)


def _assigns_without_source(code: CodeType, is_method: bool) -> bool:
    """Whether the code assigns to a global or an enclosing variable, or uses `self`."""
    for instruction in dis.get_instructions(code):
        is_enclosing = (
            instruction.opname == "STORE_DEREF" and instruction.argval in code.co_freevars
        )
        uses_self = is_method and code.co_varnames[0] in instruction.argrepr.split(", ")
        if instruction.opname == "STORE_GLOBAL" or is_enclosing or uses_self:
            return True
    return False


def _syntax_trees(function: FunctionType) -> list[_FunctionNode]:
    """The function's definition. If several lambdas start on its line, all of them."""
    code = function.__code__
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename, function.__globals__)))
    except SyntaxError:  # the file has changed since it was imported
        return []
    found: list[_FunctionNode] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first_line = min(one.lineno for one in [node, *getattr(node, "decorator_list", [])])
            if first_line == code.co_firstlineno:
                found.append(node)
    return found


def _stores_empty_container(function: _FunctionNode) -> bool:
    """As in `self.seen = set()`. What `setup` stores does not exist yet, so its code must tell."""
    for node in ast.walk(function):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if any(isinstance(one, ast.Attribute) for one in targets) and _is_empty(node.value):
                return True
    return False


def _is_empty(value: ast.expr) -> bool:
    if isinstance(value, ast.Call):
        name = _last_name(value.func)
        return name == "defaultdict" or (name in _CONTAINER_NAMES and not value.args)
    return ast.unparse(value) in ("[]", "{}")


def _changes(function: _FunctionNode, shared: set[str], modules: set[str]) -> bool:
    """Whether the function changes a thing that has one of the `shared` names, or a part of it."""
    shared = shared | _aliases(function, shared)
    for node in ast.walk(function):
        changed: ast.expr | None = None
        if isinstance(node, ast.Global | ast.Nonlocal):
            return True
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            changed = node
        elif isinstance(node, ast.Call):
            changed = _changed_by_call(node, modules)
        if changed and _root(changed) in shared:
            return True
    return False


def _changed_by_call(call: ast.Call, modules: set[str]) -> ast.expr | None:
    name = _last_name(call.func)
    if name in _FUNCTIONS_THAT_CHANGE_THEIR_ARGUMENT and call.args:
        return call.args[0]
    if name in _CHANGING_METHODS and isinstance(call.func, ast.Attribute):
        is_function = ast.unparse(call.func.value) in modules  # such as np.append
        return None if is_function else call.func.value
    return None


def _aliases(function: _FunctionNode, shared: set[str]) -> set[str]:
    """Local names for a part of something shared, as in `counts = self.counts[speaker]`."""
    aliases: set[str] = set()
    for node in ast.walk(function):
        if isinstance(node, ast.Assign) and _root(node.value) in shared | aliases:
            aliases.update(one.id for one in node.targets if isinstance(one, ast.Name))
    return aliases


def _root(node: ast.expr) -> str | None:
    """The `a` of `a.b[c].d`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _last_name(node: ast.expr) -> str:
    """The `c` of `a.b.c`."""
    return ast.unparse(node).rpartition(".")[2]
