"""Kernel launches: what one looks like in source, and which ones a name from a trace can come from."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from horus_rules.engines.source import syntax
from horus_rules.engines.source.model import Launch, SourceIndex

# Modules whose functions are thin wrappers of compiled kernels.
LIBRARIES = re.compile(r"_custom_ops|sgl_kernel|flashinfer|deep_gemm|aiter|(?:vllm_)?flash_attn|flash_mla")
_ENGINES_OWN = re.compile(r"_\w+|sgl_kernel")  # namespaces of the operators that an engine compiles itself
_NOT_A_KERNEL = re.compile(r"[A-Z]|_?(get|is|has|supports?|can|set|create|make|init)_|.*_supports?_")


def imported(statement: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """Each local name, with the dotted path that it stands for."""
    for alias in statement.names:
        if isinstance(statement, ast.ImportFrom):
            yield alias.asname or alias.name, f"{statement.module or ''}.{alias.name}"
        elif alias.asname or "." not in alias.name:
            yield alias.asname or alias.name, alias.name
        else:
            yield (top := alias.name.partition(".")[0]), top


def is_triton_kernel(function: syntax.Function) -> bool:
    return any(syntax.last_name(decorator).endswith("jit") for decorator in function.decorator_list)


def launched_by(call: ast.Call, imports: dict[str, str]) -> str | None:
    """An operator as `namespace::name`, or the `name` in `name[grid](...)`, which may yet be no kernel."""
    if isinstance(call.func, ast.Subscript):
        name = syntax.last_name(call.func.value)
        return imports.get(name, name).rpartition(".")[2] or None
    head, _, rest = syntax.dotted(call.func).partition(".")
    if head not in imports:
        return None
    match [*imports[head].split("."), *filter(None, rest.split("."))]:
        case ["torch", "ops", namespace, name] | ["torch", "ops", namespace, name, "default"]:
            pass
        case ["vllm", namespace, name] | [namespace, *_, name] if LIBRARIES.fullmatch(namespace):
            pass
        case _:
            return None
    return None if _NOT_A_KERNEL.match(name) else f"{namespace}::{name}"


def launch_sites(index: SourceIndex, kernel_names: Sequence[str]) -> list[list[Launch]]:
    """For each demangled kernel name or operator name, the code that can launch it."""
    exact: defaultdict[str, list[Launch]] = defaultdict(list)
    by_stem: defaultdict[tuple[str, str], list[Launch]] = defaultdict(list)
    for launch in index.launches:
        exact[launch.kernel].append(launch)
        namespace, _, name = launch.kernel.rpartition("::")
        if namespace:
            owner = index.engine if _ENGINES_OWN.fullmatch(namespace) else namespace
            # vLLM's `vllm::` operators are Python functions, not the kernels of its C++ namespace.
            if namespace != index.engine:
                by_stem[owner, _stem(name)].append(launch)

    def find(name: str) -> list[Launch]:
        *namespaces, function = _qualified_name(name).split("::")
        if namespaces and _ENGINES_OWN.fullmatch(namespaces[0]):  # an operator, with its wrapper's callers
            return exact.get(name, []) + exact.get(f"_custom_ops::{function}", []) * (name in exact)
        if name in exact:
            return list(exact[name])
        if not namespaces and function == name:  # Triton's names are bare, and have to match exactly
            return []
        return list(by_stem.get((namespaces[0] if namespaces else index.engine, _stem(function)), []))

    return [find(name) for name in kernel_names]


def _qualified_name(signature: str) -> str:
    """`ns::kernel` from `void ns::kernel<T, 8>(T*, int)`."""
    text, removed = signature.replace("(anonymous namespace)::", ""), 1
    while removed:
        text, removed = re.subn(r"<[^<>]*>", "", text)
    return re.split(r"[(<]", text)[0].strip().rpartition(" ")[2]


def _stem(name: str) -> str:
    return syntax.squashed(name).removesuffix("kernel")
