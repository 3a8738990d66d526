// Python lists of strings as ids. Tags are mostly the same few objects again and again, so they are known by address.

#ifndef Py_LIMITED_API
#define Py_LIMITED_API 0x030B0000
#endif
#include <Python.h>

#include <cstdint>

namespace {

using Id = int16_t;

// Holds a reference until it goes out of scope.
struct Held {
    PyObject *object;
    ~Held() { Py_XDECREF(object); }
};

// The id of a string, which is added to `ids` if it is new. -1 for anything else, past `limit`, and after an error.
long id_of(PyObject *tag, PyObject *ids, Py_ssize_t limit) {
    if (!PyUnicode_Check(tag)) return -1;
    const Held name{PyUnicode_FromObject(tag)};  // a subclass could run Python code when it is hashed
    if (!name.object) return -1;
    if (PyObject *known = PyDict_GetItemWithError(ids, name.object)) return PyLong_AsLong(known);
    const Py_ssize_t next = PyDict_Size(ids);
    if (PyErr_Occurred() || next >= limit) return -1;
    const Held id{PyLong_FromSsize_t(next)};
    return id.object && PyDict_SetItem(ids, name.object, id.object) == 0 ? long(next) : -1;
}

// number(rows, ids, limit) gives the bytes of int16 ids and of int64 offsets; None unless `rows` are lists of strings.
// No Python code runs meanwhile, so the lists cannot change, and an address stays that of one string.
PyObject *number(PyObject *, PyObject *arguments) {
    PyObject *rows, *ids;
    Py_ssize_t limit;
    if (!PyArg_ParseTuple(arguments, "O!O!n", &PyList_Type, &rows, &PyDict_Type, &ids, &limit)) return nullptr;
    const Py_ssize_t count = PyList_Size(rows);
    const Held offset_bytes{PyByteArray_FromStringAndSize(nullptr, (count + 1) * sizeof(int64_t))};
    if (!offset_bytes.object) return nullptr;
    int64_t *offsets = reinterpret_cast<int64_t *>(PyByteArray_AsString(offset_bytes.object));
    offsets[0] = 0;
    for (Py_ssize_t index = 0; index < count; ++index) {
        PyObject *row = PyList_GetItem(rows, index);
        if (!PyList_CheckExact(row)) Py_RETURN_NONE;
        offsets[index + 1] = offsets[index] + PyList_Size(row);
    }
    const Held id_bytes{PyByteArray_FromStringAndSize(nullptr, offsets[count] * sizeof(Id))};
    if (!id_bytes.object) return nullptr;
    Id *found = reinterpret_cast<Id *>(PyByteArray_AsString(id_bytes.object));

    struct {
        PyObject *tag;
        long id;
    } recent[256] = {};
    for (Py_ssize_t index = 0; index < count; ++index) {
        PyObject *row = PyList_GetItem(rows, index);
        for (int64_t at = 0, size = offsets[index + 1] - offsets[index]; at < size; ++at) {
            PyObject *tag = PyList_GetItem(row, at);
            auto &entry = recent[uint64_t(uintptr_t(tag)) * 0x9E3779B97F4A7C15 >> 56];
            if (entry.tag != tag) entry = {tag, id_of(tag, ids, limit)};
            if (entry.id < 0) return PyErr_Occurred() ? nullptr : Py_NewRef(Py_None);
            *found++ = Id(entry.id);
        }
    }
    return PyTuple_Pack(2, id_bytes.object, offset_bytes.object);
}

PyMethodDef methods[] = {{"number", number, METH_VARARGS, nullptr}, {}};
PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_numbering", nullptr, 0, methods};

}  // namespace

PyMODINIT_FUNC PyInit__numbering() { return PyModuleDef_Init(&definition); }
