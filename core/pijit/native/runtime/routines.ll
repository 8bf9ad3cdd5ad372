; Runs one task of a routine, and notes anything that only Python can deal with.

; The first words of a routine's arguments, as routines/codegen.py lists them.
%Sweep = type {
  ptr, ; 0 the function that gives a task's rows to the inner loop, and returns its status
  i64, ; 1 the floating-point flags that NumPy would report
  i64  ; 2 1 once a task has had trouble
}

; Which word of a Python thread's state holds its exception.
@error_word = internal global i64 0

declare ptr @PyGILState_GetThisThreadState()
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare void @PyErr_SetObject(ptr, ptr)
declare void @PyErr_Clear()

; With the GIL. Finds that word by setting an exception, and returns whether it did. Python offers
; no way to look for an exception without the GIL, which a thread may wait 5 ms for.
define i32 @find_error_word(ptr %class, ptr %error) nounwind {
entry:
  %state = call ptr @PyGILState_GetThisThreadState()
  call void @PyErr_SetObject(ptr %class, ptr %error)
  br label %look
look:
  %word = phi i64 [0, %entry], [%next, %go.on]
  %at = getelementptr ptr, ptr %state, i64 %word
  %held = load ptr, ptr %at
  %is.class = icmp eq ptr %held, %class
  %is.error = icmp eq ptr %held, %error
  %is.found = or i1 %is.class, %is.error
  br i1 %is.found, label %done, label %go.on
go.on:
  %next = add i64 %word, 1
  %more = icmp slt i64 %next, 24
  br i1 %more, label %look, label %done
done:
  call void @PyErr_Clear()
  store i64 %word, ptr @error_word
  %answer = zext i1 %is.found to i32
  ret i32 %answer
}

; A kernel for the pool. LAPACK's loops clear the flags, so those of earlier ops are set aside. A
; loop that runs out of memory only sets an exception, on the thread that it runs on.
define void @run_sweep(ptr %sweep, i64 %task, ptr %scratch) nounwind {
entry:
  %earlier = call i32 @take_flags()
  %rows = load ptr, ptr %sweep
  %status = call i32 %rows(ptr %sweep, i64 %task)
  %flags = call i32 @take_flags()
  %watched.at = getelementptr %Sweep, ptr %sweep, i32 0, i32 1
  %watched = load i64, ptr %watched.at
  %mask = trunc i64 %watched to i32
  %raised = and i32 %flags, %mask
  %either = or i32 %raised, %status
  %state = call ptr @PyGILState_GetThisThreadState()
  %word = load i64, ptr @error_word
  %error.at = getelementptr ptr, ptr %state, i64 %word
  %error = load ptr, ptr %error.at
  %has.error = icmp ne ptr %error, null
  br i1 %has.error, label %clear, label %judge
clear:
  %gil = call i32 @PyGILState_Ensure()
  call void @PyErr_Clear()
  call void @PyGILState_Release(i32 %gil)
  br label %trouble
judge:
  %is.quiet = icmp eq i32 %either, 0
  br i1 %is.quiet, label %end, label %trouble
trouble:
  %trouble.at = getelementptr %Sweep, ptr %sweep, i32 0, i32 2
  store atomic i64 1, ptr %trouble.at monotonic, align 8
  br label %end
end:
  %had.none = icmp eq i32 %earlier, 0
  br i1 %had.none, label %done, label %restore
restore:
  call void @raise_flags(i32 %earlier)
  br label %done
done:
  ret void
}
