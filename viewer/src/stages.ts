// Written by generate_types.py.
export const STAGES = {
  source: { title: "Source IR", language: "mlir" },
  ttir: { title: "TTIR", language: "mlir" },
  glir: { title: "GLIR", language: "mlir" },
  ttgir: { title: "TTGIR", language: "mlir" },
  llir: { title: "LLVM IR", language: "llvm" },
  ptx: { title: "PTX", language: "ptx" },
  amdgcn: { title: "AMDGCN", language: "amdgcn" },
  cubin: { title: "cubin", language: null },
  hsaco: { title: "hsaco", language: null },
  sass: { title: "SASS", language: "sass" },
} as const;
