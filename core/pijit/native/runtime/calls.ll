; A call from Python with no Python in it: what ``NativeFunction.__call__`` does, for the usual
; case. calls.py builds these structures, and confirms the layout of an array before any is read.

; NumPy's PyArrayObject_fields: references, type, data, rank, shape, strides, base, dtype, flags
%Array = type { i64, ptr, ptr, i32, ptr, ptr, ptr, ptr, i32 }
%Signature = type {
  i64, ; 0  1 while calls must go the slow way
  ptr, ; 1  the list of idle frames
  ptr, ; 2  the slow way
  ptr, ; 3  raises the error for a status
  ptr, ; 4  the control program
  ptr, ; 5  writes the outputs' shapes and strides among the frame's arguments
  i64, ; 6  the number of inputs
  ptr, ; 7  Passed[], ended by a slot of -1: the inputs, then the outputs to allocate
  ptr, ; 8  Origin[], ended by a word of -1
  i64, ; 9  the number of outputs
  ptr, ; 10 their slots
  ptr, ; 11 the slots whose blocks are let go after a call, ended by -1
  ptr  ; 12 what stands in for those blocks
}
%Passed = type { i64, ptr, i64, i64 } ; slot, dtype, rank, the argument where the shape starts
%Origin = type { i64, i64, i64, i64 } ; a symbol's word, input, axis, 0 or for a stride the item size
%Slot = type { ptr, i64, i64 } ; pointer, room, block
%Frame = type { ptr, ptr, i64, ptr, ptr, ptr, ptr, i64, ptr, ptr, ptr, i64, ptr, ptr, ptr, i64, i64, i64, ptr, ptr, ptr, ptr, [0 x %Slot] }

@PyArray_Type = external global i8
@address.name = external global i8

declare ptr @PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare ptr @PyArray_Zeros(i32, ptr, ptr, i32)
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyList_New(i64)
declare i64 @PyList_Size(ptr)
declare ptr @PyList_GetItem(ptr, i64)
declare i32 @PyList_SetItem(ptr, i64, ptr)
declare i32 @PyList_SetSlice(ptr, i64, i64, ptr)
declare i32 @PyList_Append(ptr, ptr)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyObject_GetAttr(ptr, ptr)
declare ptr @PyObject_CallOneArg(ptr, ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_NormalizeException(ptr, ptr, ptr)
declare void @PyErr_Restore(ptr, ptr, ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)

; Stores the value of each symbol that an input's size or stride defines.
define internal void @find_symbols(ptr %signature, ptr %frame, ptr %inputs) nounwind {
entry:
  %origins.at = getelementptr %Signature, ptr %signature, i32 0, i32 8
  %origins = load ptr, ptr %origins.at
  br label %each
each:
  %origin.at = phi ptr [%origins, %entry], [%next, %found]
  %origin = load %Origin, ptr %origin.at
  %word = extractvalue %Origin %origin, 0
  %more = icmp sge i64 %word, 0
  br i1 %more, label %read, label %done
read:
  %number = extractvalue %Origin %origin, 1
  %axis = extractvalue %Origin %origin, 2
  %itemsize = extractvalue %Origin %origin, 3
  %input.at = getelementptr ptr, ptr %inputs, i64 %number
  %input = load ptr, ptr %input.at
  %is.size = icmp eq i64 %itemsize, 0
  %shape.at = getelementptr %Array, ptr %input, i32 0, i32 4
  %strides.at = getelementptr %Array, ptr %input, i32 0, i32 5
  %list.at = select i1 %is.size, ptr %shape.at, ptr %strides.at
  %list = load ptr, ptr %list.at
  %item.at = getelementptr i64, ptr %list, i64 %axis
  %item = load i64, ptr %item.at
  br i1 %is.size, label %found, label %divide
divide:
  %stride = sdiv i64 %item, %itemsize
  br label %found
found:
  %value = phi i64 [%item, %read], [%stride, %divide]
  %word.at = getelementptr i64, ptr %frame, i64 %word
  store i64 %value, ptr %word.at
  %next = getelementptr %Origin, ptr %origin.at, i64 1
  br label %each
done:
  ret void
}

; Puts the inputs and new outputs in their slots. The word after an output's shape is 0 for C order,
; 1 if strides follow, 2 for zeros in C order and 3 for zeros in Fortran order.
define internal i1 @pass(ptr %signature, ptr %frame, ptr %blocks, ptr %inputs, i64 %count) nounwind {
entry:
  %table.at = getelementptr %Signature, ptr %signature, i32 0, i32 7
  %table = load ptr, ptr %table.at
  br label %each
each:
  %i = phi i64 [0, %entry], [%next, %hold]
  %passed.at = getelementptr %Passed, ptr %table, i64 %i
  %passed = load %Passed, ptr %passed.at
  %slot = extractvalue %Passed %passed, 0
  %more = icmp sge i64 %slot, 0
  br i1 %more, label %choose, label %done
choose:
  %is.input = icmp slt i64 %i, %count
  br i1 %is.input, label %borrow, label %allocate
borrow:
  %input.at = getelementptr ptr, ptr %inputs, i64 %i
  %input = load ptr, ptr %input.at
  call void @Py_IncRef(ptr %input)
  br label %hold
allocate:
  %dtype = extractvalue %Passed %passed, 1
  %rank = extractvalue %Passed %passed, 2
  %first = extractvalue %Passed %passed, 3
  %arguments.at = getelementptr %Frame, ptr %frame, i32 0, i32 3
  %arguments = load ptr, ptr %arguments.at
  %shape = getelementptr i64, ptr %arguments, i64 %first
  %flag.at = getelementptr i64, ptr %shape, i64 %rank
  %flag = load i64, ptr %flag.at
  %has.strides = icmp ne i64 %flag, 0
  %given = getelementptr i64, ptr %flag.at, i64 1
  %strides = select i1 %has.strides, ptr %given, ptr null
  %short.rank = trunc i64 %rank to i32
  call void @Py_IncRef(ptr %dtype)
  %is.zeroed = icmp sge i64 %flag, 2
  br i1 %is.zeroed, label %zeroed, label %unfilled
zeroed:
  %is.fortran = icmp eq i64 %flag, 3
  %order = zext i1 %is.fortran to i32
  %zeros = call ptr @PyArray_Zeros(i32 %short.rank, ptr %shape, ptr %dtype, i32 %order)
  br label %allocated
unfilled:
  %empty = call ptr @PyArray_NewFromDescr(ptr @PyArray_Type, ptr %dtype, i32 %short.rank, ptr %shape, ptr %strides, ptr null, i32 0, ptr null)
  br label %allocated
allocated:
  %output = phi ptr [%zeros, %zeroed], [%empty, %unfilled]
  %made = icmp ne ptr %output, null
  br i1 %made, label %hold, label %failed
hold:
  %array = phi ptr [%input, %borrow], [%output, %allocated]
  call i32 @PyList_SetItem(ptr %blocks, i64 %slot, ptr %array)
  %data.at = getelementptr %Array, ptr %array, i32 0, i32 2
  %data = load ptr, ptr %data.at
  %pointer.at = getelementptr %Frame, ptr %frame, i32 0, i32 22, i64 %slot, i32 0
  store ptr %data, ptr %pointer.at
  %next = add i64 %i, 1
  br label %each
done:
  ret i1 true
failed:
  ret i1 false
}

; With the GIL. Gives a slot a new C-ordered array, of the shape that the frame's arguments hold.
define i1 @make_output(ptr %frame, i64 %slot, i32 %rank, i32 %wants.zeros) nounwind {
entry:
  %shape.at = getelementptr %Frame, ptr %frame, i32 0, i32 3
  %shape = load ptr, ptr %shape.at
  %dtypes.at = getelementptr %Frame, ptr %frame, i32 0, i32 14
  %dtypes = load ptr, ptr %dtypes.at
  %dtype.at = getelementptr ptr, ptr %dtypes, i64 %slot
  %dtype = load ptr, ptr %dtype.at
  call void @Py_IncRef(ptr %dtype)
  %is.zeroed = icmp ne i32 %wants.zeros, 0
  br i1 %is.zeroed, label %zeroed, label %unfilled
zeroed:
  %zeros = call ptr @PyArray_Zeros(i32 %rank, ptr %shape, ptr %dtype, i32 0)
  br label %allocated
unfilled:
  %empty = call ptr @PyArray_NewFromDescr(ptr @PyArray_Type, ptr %dtype, i32 %rank, ptr %shape, ptr null, ptr null, i32 0, ptr null)
  br label %allocated
allocated:
  %array = phi ptr [%zeros, %zeroed], [%empty, %unfilled]
  %made = icmp ne ptr %array, null
  br i1 %made, label %hold, label %done
hold:
  %data.at = getelementptr %Array, ptr %array, i32 0, i32 2
  %data = load ptr, ptr %data.at
  %pointer.at = getelementptr %Frame, ptr %frame, i32 0, i32 22, i64 %slot, i32 0
  store ptr %data, ptr %pointer.at
  %block.at = getelementptr %Frame, ptr %frame, i32 0, i32 22, i64 %slot, i32 2
  %block = load i64, ptr %block.at
  %blocks.at = getelementptr %Frame, ptr %frame, i32 0, i32 10
  %blocks = load ptr, ptr %blocks.at
  call i32 @PyList_SetItem(ptr %blocks, i64 %block, ptr %array)
  br label %done
done:
  ret i1 %made
}

; Returns a new list of the outputs, or null if there is no memory.
define internal ptr @collect(ptr %signature, ptr %frame, ptr %blocks) nounwind {
entry:
  %count.at = getelementptr %Signature, ptr %signature, i32 0, i32 9
  %count = load i64, ptr %count.at
  %slots.at = getelementptr %Signature, ptr %signature, i32 0, i32 10
  %slots = load ptr, ptr %slots.at
  %list = call ptr @PyList_New(i64 %count)
  %made = icmp ne ptr %list, null
  br i1 %made, label %each, label %done
each:
  %i = phi i64 [0, %entry], [%next, %take]
  %more = icmp slt i64 %i, %count
  br i1 %more, label %take, label %done
take:
  %slot.at = getelementptr i64, ptr %slots, i64 %i
  %slot = load i64, ptr %slot.at
  %block.at = getelementptr %Frame, ptr %frame, i32 0, i32 22, i64 %slot, i32 2
  %block = load i64, ptr %block.at
  %array = call ptr @PyList_GetItem(ptr %blocks, i64 %block)
  call void @Py_IncRef(ptr %array)
  call i32 @PyList_SetItem(ptr %list, i64 %i, ptr %array)
  %next = add i64 %i, 1
  br label %each
done:
  ret ptr %list
}

; Drops the frame's references to the call's inputs and outputs.
define internal void @let_go(ptr %signature, ptr %blocks) nounwind {
entry:
  %slots.at = getelementptr %Signature, ptr %signature, i32 0, i32 11
  %slots = load ptr, ptr %slots.at
  %nothing.at = getelementptr %Signature, ptr %signature, i32 0, i32 12
  %nothing = load ptr, ptr %nothing.at
  br label %each
each:
  %slot.at = phi ptr [%slots, %entry], [%next, %clear]
  %slot = load i64, ptr %slot.at
  %more = icmp sge i64 %slot, 0
  br i1 %more, label %clear, label %done
clear:
  call void @Py_IncRef(ptr %nothing)
  call i32 @PyList_SetItem(ptr %blocks, i64 %slot, ptr %nothing)
  %next = getelementptr i64, ptr %slot.at, i64 1
  br label %each
done:
  ret void
}

; Runs one call, and returns the list of its outputs.
; ``self`` is a tuple that starts with the Signature as an array.
define internal ptr @run_call(ptr %self, ptr %inputs, i64 %count) nounwind {
entry:
  %words = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %signature.at = getelementptr %Array, ptr %words, i32 0, i32 2
  %signature = load ptr, ptr %signature.at
  %fields = load %Signature, ptr %signature
  %diverted = extractvalue %Signature %fields, 0
  %idle = extractvalue %Signature %fields, 1
  %expected = extractvalue %Signature %fields, 6
  %waiting = call i64 @PyList_Size(ptr %idle)
  %is.usual = icmp eq i64 %diverted, 0
  %has.frame = icmp sgt i64 %waiting, 0
  %fits = icmp eq i64 %count, %expected
  %is.ready = and i1 %is.usual, %has.frame
  %is.quick = and i1 %is.ready, %fits
  br i1 %is.quick, label %take, label %slowly
take:
  %last = sub i64 %waiting, 1
  %owner = call ptr @PyList_GetItem(ptr %idle, i64 %last)
  call void @Py_IncRef(ptr %owner)
  %removed = call i32 @PyList_SetSlice(ptr %idle, i64 %last, i64 %waiting, ptr null)
  %is.taken = icmp eq i32 %removed, 0
  br i1 %is.taken, label %locate, label %drop
locate:
  %number = call ptr @PyObject_GetAttr(ptr %owner, ptr @address.name)
  %frame = call ptr @PyLong_AsVoidPtr(ptr %number)
  call void @Py_DecRef(ptr %number)
  %blocks.at = getelementptr %Frame, ptr %frame, i32 0, i32 10
  %blocks = load ptr, ptr %blocks.at
  call void @find_symbols(ptr %signature, ptr %frame, ptr %inputs)
  %sizes = extractvalue %Signature %fields, 5
  %is.sized = call i1 %sizes(ptr %frame)
  br i1 %is.sized, label %fill, label %too.large
fill:
  %is.filled = call i1 @pass(ptr %signature, ptr %frame, ptr %blocks, ptr %inputs, i64 %count)
  br i1 %is.filled, label %run, label %drop
run:
  %control = extractvalue %Signature %fields, 4
  %status = call i64 %control(ptr %frame)
  %raised = icmp slt i64 %status, 0
  br i1 %raised, label %drop, label %finish
finish:
  %outputs = call ptr @collect(ptr %signature, ptr %frame, ptr %blocks)
  %is.collected = icmp ne ptr %outputs, null
  br i1 %is.collected, label %tidy, label %drop
tidy:
  call void @let_go(ptr %signature, ptr %blocks)
  %kept.at = getelementptr %Frame, ptr %frame, i32 0, i32 11
  %kept = load i64, ptr %kept.at
  %is.kept = icmp ne i64 %kept, 0
  br i1 %is.kept, label %put.back, label %judge
put.back:
  %appended = call i32 @PyList_Append(ptr %idle, ptr %owner)
  %is.back = icmp eq i32 %appended, 0
  br i1 %is.back, label %judge, label %discard
judge:
  call void @Py_DecRef(ptr %owner)
  %passed = icmp eq i64 %status, 0
  br i1 %passed, label %done, label %fail
done:
  ret ptr %outputs
fail:
  call void @Py_DecRef(ptr %outputs)
  %boxed = call ptr @PyLong_FromLongLong(i64 %status)
  %is.boxed = icmp ne ptr %boxed, null
  br i1 %is.boxed, label %raise, label %error
raise:
  %raiser = extractvalue %Signature %fields, 3
  call ptr @PyObject_CallOneArg(ptr %raiser, ptr %boxed)
  call void @Py_DecRef(ptr %boxed)
  br label %error
discard:
  call void @Py_DecRef(ptr %outputs)
  br label %drop
drop:
  call void @Py_DecRef(ptr %owner)
  br label %error
error:
  ret ptr null
too.large:
  call void @Py_DecRef(ptr %owner)
  br label %slowly
slowly:
  %slow = extractvalue %Signature %fields, 2
  %result = call ptr @PyObject_Vectorcall(ptr %slow, ptr %inputs, i64 %count, ptr null)
  ret ptr %result
}

; Runs one call as ``run_call`` does. If that raises, the second item of ``self`` is called with the
; exception, and may raise another in its place. METH_FASTCALL.
define ptr @call_graph(ptr %self, ptr %inputs, i64 %count) nounwind {
entry:
  %type.at = alloca ptr
  %error.at = alloca ptr
  %traceback.at = alloca ptr
  %outputs = call ptr @run_call(ptr %self, ptr %inputs, i64 %count)
  %has.raised = icmp eq ptr %outputs, null
  br i1 %has.raised, label %tell, label %done
tell:
  call void @PyErr_Fetch(ptr %type.at, ptr %error.at, ptr %traceback.at)
  call void @PyErr_NormalizeException(ptr %type.at, ptr %error.at, ptr %traceback.at)
  %type = load ptr, ptr %type.at
  %error = load ptr, ptr %error.at
  %traceback = load ptr, ptr %traceback.at
  %on.error = call ptr @PyTuple_GetItem(ptr %self, i64 1)
  %answer = call ptr @PyObject_CallOneArg(ptr %on.error, ptr %error)
  %is.replaced = icmp eq ptr %answer, null
  br i1 %is.replaced, label %replaced, label %kept
kept:
  call void @Py_DecRef(ptr %answer)
  call void @PyErr_Restore(ptr %type, ptr %error, ptr %traceback)
  br label %done
replaced:
  call void @Py_DecRef(ptr %type)
  call void @Py_DecRef(ptr %error)
  call void @Py_DecRef(ptr %traceback) ; It allows null.
  br label %done
done:
  ret ptr %outputs
}
