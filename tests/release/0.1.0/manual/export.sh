indexjit export "x[i]" --arg "x:f32[rows,256]" --arg "i:i64[n]" --name take_rows --out gen
cc -std=c99 -Igen main.c gen/libtake_rows.a
./a.out
