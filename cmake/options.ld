/* Loading a library runs the constructors of LLVM's options, whose code would be spread over all of
   LLVM's. Side by side, they take a few page faults and not one each. */
SECTIONS {
  .text.options : { *(.text._ZN4llvm2cl* .text._ZNK4llvm2cl*) }
} INSERT AFTER .text;
