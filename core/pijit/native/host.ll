; The ways back into Python. Each gives false if an exception is now set.

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyObject_CallOneArg(ptr, ptr)
declare void @Py_DecRef(ptr)
declare void @run_graph(ptr, ptr, i64)
declare void @run_grid(ptr, ptr, i64, ptr, i64)

define internal i1 @poll(ptr %thread) cold noinline nounwind {
  call void @PyEval_RestoreThread(ptr %thread)
  %status = call i32 @PyErr_CheckSignals()
  call ptr @PyEval_SaveThread()
  %ok = icmp eq i32 %status, 0
  ret i1 %ok
}

define internal i1 @request(ptr %thread, ptr %serve, i64 %number) cold noinline nounwind {
entry:
  call void @PyEval_RestoreThread(ptr %thread)
  %argument = call ptr @PyLong_FromLongLong(i64 %number)
  %made = icmp ne ptr %argument, null
  br i1 %made, label %ask, label %done
ask:
  %answer = call ptr @PyObject_CallOneArg(ptr %serve, ptr %argument)
  call void @Py_DecRef(ptr %argument)
  call void @Py_DecRef(ptr %answer)
  %answered = icmp ne ptr %answer, null
  br label %done
done:
  %ok = phi i1 [false, %entry], [%answered, %ask]
  call ptr @PyEval_SaveThread()
  ret i1 %ok
}
