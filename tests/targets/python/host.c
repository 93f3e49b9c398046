/* A program that embeds Python, with a leak of its own and one in a second interpreter. */
#include <Python.h>

enum { BYTES = 12 << 20 };

char *g_buffer;

int main(void)
{
    g_buffer = memset(malloc(BYTES), 1, BYTES);
    Py_Initialize();
    /* Using these makes the linker copy them into the program. */
    if (Py_TYPE(PyImport_GetModuleDict()) != &PyDict_Type || Py_TYPE(&PyCode_Type) != &PyType_Type)
        return 1;
    PyRun_SimpleString("FIRST = [bytes(8000) for _ in range(1000)]");
    Py_NewInterpreter();
    return PyRun_SimpleString("SECOND = [b'x' * (2000 + i) for i in range(2000)]\n"
                              "import os; os.write(1, b'ready\\n'); os.read(0, 1)");
}
