indexjit explain "x[:, 0, i, :]" --arg "x:f32[3,2,1000,1000]" --arg "i:i64[n]" --stage asm
indexjit export "x[i] += v" --arg "x:f32[rows,256]" --arg "i:i32[n]" --arg "v:f32[n,256]" \
    --mode fill --no-wrap-negative --cpu x86-64-v3 --name add_rows --out gen
