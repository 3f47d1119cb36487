"""numba's compiler, without the work that it would repeat.

Each of these three changes takes a tenth or more off the wait before a first run (benchmark `first-run`):

- numba optimizes every function and turns it into machine code, and does both again inside each caller. Here
  a callee stays as LLVM IR until it is linked into an entry, which is a kernel that Python calls.
- numba keeps a named tuple on the stack, and copies all its arrays at every use. Here it stays a value.
- numba searches all overloads of `+` or `[]` at every use. Here the answer is remembered.

A program's own numba functions are compiled as usual.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage, ModuleRef
from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.ir import Assign
from numba.core.lowering import Lower
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import NativeLowering
from numba.core.types.misc import unliteral


class _Library(JITCodeLibrary):
    """The LLVM module of one function."""

    _linking_libraries: list[JITCodeLibrary]

    def _optimize_functions(self, module: ModuleRef) -> None:
        """Only sets the layout, since the passes over the whole module include those over each function."""
        module.data_layout = self._codegen._data_layout

    def _link_callees(self, module: ModuleRef) -> None:
        """Link into `module` each function that this one reaches, such that LLVM drops it once inlined."""
        own = {function.name for function in module.functions if not function.is_declaration}
        callees = list(dict.fromkeys(self._linking_libraries))
        for callee in callees:
            if isinstance(callee, _CalleeLibrary):
                callees += [new for new in dict.fromkeys(callee._linking_libraries) if new not in callees]
                module.link_in(callee._final_module, preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.name not in own:
                function.linkage = Linkage.internal
        for callee in callees:
            if not isinstance(callee, _CalleeLibrary):
                module.link_in(callee._get_module_for_linking(), preserve=True)


class _EntryLibrary(_Library):
    """The machine code of an entry, with all its callees."""

    def finalize(self) -> None:
        self._link_callees(self._final_module)
        self._linking_libraries = []
        super().finalize()

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _CalleeLibrary(_Library):
    """A function that is never turned into machine code by itself."""

    # numba notes a function's constants at an address in its machine code, which only Python's calls read.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> ModuleRef:
        """For a program's own functions, which may share numba's `np.empty` and the like with ours."""
        module = self._final_module.clone()
        self._link_callees(module)
        for function in module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr
        return module


class _LowerWithoutCounting(Lower):
    """Turns a kernel that counts no references into LLVM IR."""

    def _find_singly_assigned_variable(self) -> None:
        """These stay off the stack. We add the first block's, such as arguments, which reach every block."""
        super()._find_singly_assigned_variable()
        assigned = {
            label: [statement.target.name for statement in block.find_insts(Assign)]
            for label, block in self.blocks.items()
        }
        times = Counter(name for names in assigned.values() for name in names)
        self._singly_assigned_vars |= {name for name in assigned[min(assigned)] if times[name] == 1}

    def delvar(self, name: str) -> None:
        """There is nothing to release."""


@register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringWithoutCounting(NativeLowering):
    _name = "spanwatch_lowering"
    lowering_class = _LowerWithoutCounting


_search_call_type = types.Function.get_call_type
_call_types: dict[tuple[Any, ...], tuple[Any, Any]] = {}


def _remembered_call_type(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
    """`Function.get_call_type`, which also selects an implementation, with or without reference counting."""
    key = function, tuple(arguments), tuple(dict(keywords).items()), ConfigStack().top().nrt
    if key not in _call_types:
        signature = _search_call_type(function, context, arguments, keywords)
        _call_types[key] = signature, function.get_impl_key(signature)
    signature, implementation = _call_types[key]
    function._impl_keys[signature.args] = implementation
    return signature


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


class _Compiler(Compiler):
    def define_pipelines(self) -> list[PassManager]:
        [pipeline] = super().define_pipelines()
        if not self.state.flags.nrt:
            pipeline.passes = [
                (_LoweringWithoutCounting if step is NativeLowering else step, description)
                for step, description in pipeline.passes
            ]
            pipeline.finalize()
        return [pipeline]


class _EntryCompiler(_Compiler):
    def _compile_core(self) -> Any:
        context = self.state.targetctx
        rtsys.initialize(context)  # numba's allocator must be machine code, so it is compiled first.
        self.state.library = _EntryLibrary(context.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        # numba compiles under a global lock, so all that it compiles in here is called by this entry.
        with (
            _replaced(context.codegen(), "_library_class", _CalleeLibrary),
            _replaced(types.Function, "get_call_type", _remembered_call_type),
        ):
            return super()._compile_core()


class Callee(CPUDispatcher):
    """A kernel as other kernels call it."""

    def __init__(self, function: Any, **options: Any) -> None:
        super().__init__(function, {}, options | {"no_cpython_wrapper": True}, _Compiler)

    def get_call_template(self, arguments: tuple[types.Type, ...], keywords: dict[str, types.Type]) -> Any:
        """numba would compile another copy for each constant argument. LLVM folds constants anyway."""
        return super().get_call_template(tuple(map(unliteral, arguments)), keywords)


class Entry(CPUDispatcher):
    """A kernel as Python calls it. Another kernel that names it gets a `Callee` in its place."""

    def __init__(self, function: Any, **options: Any) -> None:
        self._callee = Callee(function, forceinline=False, **options)
        super().__init__(function, {}, options | {"nogil": True}, _EntryCompiler)

    @property
    def _numba_type_(self) -> types.Type:
        return self._callee._numba_type_
