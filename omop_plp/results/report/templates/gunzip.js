// Decompresses what Python's gzip wrote (RFC 1951 and 1952). The browser's own DecompressionStream answers later, and
// printing waits for nothing, so the page could not fill its tables and plots in time with that.
const LENGTH_ORDER = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
const FIXED_LENGTHS = Array.from({ length: 288 }, (_, symbol) => (symbol < 144 || symbol > 279 ? 8 : symbol < 256 ? 9 : 7));

// Returns a table from the next bits of the input to 16 times their symbol, plus the length of its Huffman code.
function decodingTable(lengths) {
  const longest = Math.max(...lengths), table = new Uint16Array(1 << longest);
  for (let length = 1, code = 0; length <= longest; length++, code <<= 1) {
    for (let symbol = 0; symbol < lengths.length; symbol++) {
      if (lengths[symbol] !== length) continue;
      let reversed = 0;
      for (let bit = 0; bit < length; bit++) reversed = (reversed << 1) | ((code >> bit) & 1);
      for (let bits = reversed; bits < table.length; bits += 1 << length) table[bits] = (symbol << 4) | length;
      code++;
    }
  }
  return table;
}

function gunzip(input) {
  const output = new Uint8Array(new DataView(input.buffer).getUint32(input.length - 4, true));
  let byte = 10, bit = 0, written = 0;
  const peek = () => (input[byte] | (input[byte + 1] << 8) | (input[byte + 2] << 16)) >> bit;
  const skip = (count) => { byte += (bit + count) >> 3; bit = (bit + count) & 7; };
  const read = (count) => { const bits = peek() & ((1 << count) - 1); skip(count); return bits; };
  const decode = (table) => { const entry = table[peek() & (table.length - 1)]; skip(entry & 15); return entry >> 4; };

  function copyBlock() {
    skip(-bit & 7);
    const size = read(16);
    output.set(input.subarray(byte + 2, (byte += 2 + size)), written);
    written += size;
  }

  function codeLengths() {
    const symbols = 257 + read(5), distances = 1 + read(5), ofLengths = Array(19).fill(0), lengths = [];
    for (const symbol of LENGTH_ORDER.slice(0, 4 + read(4))) ofLengths[symbol] = read(3);
    const table = decodingTable(ofLengths);
    while (lengths.length < symbols + distances) {
      const symbol = decode(table), times = symbol < 16 ? 1 : symbol < 18 ? 3 + read(symbol - 14) : 11 + read(7);
      lengths.push(...Array(times).fill(symbol < 16 ? symbol : symbol === 16 ? lengths.at(-1) : 0));
    }
    return [lengths.slice(0, symbols), lengths.slice(symbols)];
  }

  function decodeBlock(lengths) {
    const [symbols, distances] = lengths.map(decodingTable);
    for (let symbol; (symbol = decode(symbols)) !== 256; ) {
      if (symbol < 256) { output[written++] = symbol; continue; }
      const long = symbol - 257, size = 3 + (long < 8 ? long : long === 28 ? 255 : ((4 + (long & 3)) << ((long >> 2) - 1)) + read((long >> 2) - 1));
      const far = decode(distances), back = 1 + (far < 4 ? far : ((2 + (far & 1)) << ((far >> 1) - 1)) + read((far >> 1) - 1));
      for (const end = written + size; written < end; written++) output[written] = output[written - back];
    }
  }

  for (let isLast = false; !isLast; ) {
    isLast = read(1);
    const kind = read(2);
    if (kind === 0) copyBlock();
    else decodeBlock(kind === 1 ? [FIXED_LENGTHS, Array(32).fill(5)] : codeLengths());
  }
  return output;
}
