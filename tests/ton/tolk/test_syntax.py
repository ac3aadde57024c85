from chainjig.ton.tolk.syntax import Source, imports_in


def test_comments_and_strings_hide_imports():
    text = """
        // import "line"
        import "a" /* import "block" */
        const TEXT = "import"
        fun f() {}
        import
            "b/c.tolk";
    """
    assert list(imports_in(text)) == ["a", "b/c.tolk"]


def test_constants_and_members_have_their_numbers_unless_they_are_computed():
    source = Source("""
        const A = 0x10 const B: int = 1_000; const SUM = 1 + 2; const SHIFT = 1 << 4
        // const GONE = 5
        enum E: uint8 { First, Second = 7, Third; Wide = (1 << 4), After }
    """)
    assert source.named_numbers() == {
        "A": 16,
        "B": 1000,
        "SUM": None,
        "SHIFT": None,
        "E.First": 0,
        "E.Second": 7,
        "E.Third": 8,
        "E.Wide": None,
        "E.After": None,
    }


def test_each_way_to_throw_names_its_code():
    source = Source("""fun f() {
        throw A; throw (B, 1); assert (x) throw E.C; assert(g(x, NOT), D); test.expectExitCode(F);
        // throw COMMENTED;
        print("throw QUOTED");
    }""")
    assert set(source.thrown()) == {"A", "B", "E.C", "D", "F"}


def test_literals_come_from_the_code_alone():
    source = Source("""import "path"
        // 77 "remark"
        fun f() { g(-3, 1 << 8, ton("0.5"), "word", 0x_); }""")
    assert list(source.numbers()) == [3, -3, 1, 8, 256, 500_000_000]
    assert list(source.strings()) == ["0.5", "word"]
