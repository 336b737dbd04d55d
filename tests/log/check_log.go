// Checks a log's folder with Go's own note and tlog packages, and prints its size.
// Arguments: the folder, the Ed25519 key in hex, and any earlier checkpoints.
package main

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

type folder string

func (folder) Height() int                     { return 8 }
func (folder) SaveTiles([]tlog.Tile, [][]byte) {}

// Go writes the height into a tile's path, and calls the entries "data".
func (f folder) read(tile tlog.Tile) []byte {
	name := strings.NewReplacer("tile/8/data", "tile/entries", "tile/8/", "tile/").Replace(tile.Path())
	return must(os.ReadFile(filepath.Join(string(f), name)))
}

func (f folder) ReadTiles(tiles []tlog.Tile) (found [][]byte, err error) {
	for _, tile := range tiles {
		found = append(found, f.read(tile))
	}
	return
}

func open(path string, key []byte) tlog.Tree {
	data := must(os.ReadFile(path))
	origin, _, _ := bytes.Cut(data, []byte("\n"))
	verifier := must(note.NewVerifier(must(note.NewEd25519VerifierKey(string(origin), key))))
	lines := strings.Split(must(note.Open(data, note.VerifierList(verifier))).Text, "\n")
	return tlog.Tree{N: must(strconv.ParseInt(lines[1], 10, 64)), Hash: must(tlog.ParseHash(lines[2]))}
}

func main() {
	log, key := folder(os.Args[1]), must(hex.DecodeString(os.Args[2]))
	tree := open(filepath.Join(string(log), "checkpoint"), key)
	hashes := tlog.TileHashReader(tree, log)
	for first := int64(0); first < tree.N; first += 256 {
		width := min(256, tree.N-first)
		var indexes []int64
		for n := range width {
			indexes = append(indexes, tlog.StoredHashIndex(0, first+n))
		}
		data := log.read(tlog.Tile{H: 8, L: -1, N: first / 256, W: int(width)})
		for n, leaf := range must(hashes.ReadHashes(indexes)) {
			end := 2 + int(binary.BigEndian.Uint16(data))
			if tlog.RecordHash(data[2:end]) != leaf {
				check(fmt.Errorf("entry %d is not in the tree", first+int64(n)))
			}
			data = data[end:]
		}
	}
	for _, path := range os.Args[3:] {
		old := open(path, key)
		check(tlog.CheckTree(must(tlog.ProveTree(tree.N, old.N, hashes)), tree.N, tree.Hash, old.N, old.Hash))
	}
	fmt.Println(tree.N)
}
